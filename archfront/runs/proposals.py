"""A study's next generation: the search loop, replayed from the trials in the order in which they were told."""

from collections.abc import Generator

import numpy as np
from threadpoolctl import threadpool_limits

from archfront.evolution.goal import Goal
from archfront.network.layout import Genes
from archfront.problem.feasibility import feasible_points
from archfront.runs.generations import make_search, stored_batch
from archfront.runs.plan import Prepared
from archfront.store.run import StoredRun
from archfront.store.trial_records import Handouts


def generations(run: StoredRun, prepared: Prepared, handouts: Handouts) -> Generator[list[str], None, None]:
    """Architectures that are neither told nor pending, and that meet the cheap limits, until there are no more."""
    problem, search, count = prepared.problem, make_search(prepared), len(run.trials.archs)
    with threadpool_limits(1, "blas"):
        if count:
            told, done = stored_batch(run.trials, prepared), 0
            while done < count:
                size = search.generation_size if done else run.start.reused or search.generation_size
                search.absorb(told.take(np.arange(done, min(count, done + size))))
                done += size
        if handouts.pending:
            search.known.update(row.tobytes() for row in problem.space.parse_all(handouts.pending))
        leading = search.unknown([problem.space.parse_all(run.start.untried)], len(run.start.untried))
        while True:
            # Each generation draws from a generator of its own, also when nothing was told in between.
            search.generation = max(search.generation, handouts.next_generation)
            handouts.next_generation = search.generation + 1
            fresh = _within_limits(leading, prepared) or _within_limits(search.propose(), prepared)
            if not fresh:
                fresh = search.unknown([_any_within_limits(prepared, len(search.known) + search.size)], search.size)
            if not fresh:
                return
            leading = []
            search.known.update(row.tobytes() for row in fresh)
            yield problem.space.texts(np.array(fresh))


def _within_limits(rows: list[Genes], prepared: Prepared) -> list[Genes]:
    """A search may try a network that breaks a limit, but here somebody would train it."""
    settings = prepared.problem.settings
    limited = [
        each for each in prepared.problem.objectives if each.name in settings.max | settings.min and not each.job_size
    ]
    if not limited or not rows:
        return rows
    lowest = [settings.min.get(each.name, -np.inf) for each in limited]
    highest = [settings.max.get(each.name, np.inf) for each in limited]
    violation = Goal([1], lowest, highest).violation(prepared.evaluator(limited, np.array(rows)).values)
    return [row for row, excess in zip(rows, violation, strict=True) if not excess]


def _any_within_limits(prepared: Prepared, count: int) -> Genes:
    problem = prepared.problem
    if (everything := problem.variation.everything()) is not None:
        shuffled = np.random.default_rng(problem.settings.seed).permutation(everything)
        return np.array(_within_limits(list(shuffled), prepared))
    return feasible_points(problem, prepared.evaluator, problem.names, count)
