"""A study's next generations: the search loop, replayed from the trials in the order in which they were told."""

from collections.abc import Generator

import numpy as np
from threadpoolctl import threadpool_limits

from archfront.evolution.arrays import Genes
from archfront.evolution.loop import Search
from archfront.problem.feasibility import feasible_points, meets_cheap_limits
from archfront.runs.search import PreparedRun, stored_batch
from archfront.store.records import PendingTrials
from archfront.store.run import StoredRun


def propose_generations(
    run: StoredRun, prepared: PreparedRun, study: PendingTrials
) -> Generator[list[str], None, None]:
    """Yield generations of architectures that are neither told nor pending, until there are no more."""
    space = prepared.problem.space
    with threadpool_limits(1, "blas"):
        search = _replayed_search(run, prepared)
        if study.pending:
            search.known.update(row.tobytes() for row in space.parse_all(study.pending))
        leading = search.unknown([space.parse_all(run.start.untried)], len(run.start.untried))
        while True:
            # Each generation draws from a generator of its own, also when nothing was told in between.
            search.generation = max(search.generation, study.next_generation)
            study.next_generation = search.generation + 1
            fresh = _within_limits(leading, prepared) or _within_limits(search.propose(), prepared)
            if not fresh:
                fresh = search.unknown([_any_within_limits(prepared, len(search.known) + search.size)], search.size)
            if not fresh:
                return
            leading = []
            search.known.update(row.tobytes() for row in fresh)
            yield space.texts(np.array(fresh))


def _replayed_search(run: StoredRun, prepared: PreparedRun) -> Search:
    """Return a search that has absorbed the trials, in the order in which they were told."""
    search, count = prepared.engine.new_search(run.config.seed), len(run.trials.archs)
    if count:
        told, done = stored_batch(run.trials, prepared), 0
        while done < count:
            size = search.generation_size if done else run.start.reused or search.generation_size
            search.absorb(told.take(np.arange(done, min(count, done + size))))
            done += size
    return search


def _within_limits(rows: list[Genes], prepared: PreparedRun) -> list[Genes]:
    """Drop the rows that break a cheap limit. A search may try those, but here somebody would train them."""
    is_within = meets_cheap_limits(prepared.problem, prepared.evaluator, np.array(rows))
    return [row for row, keep in zip(rows, is_within, strict=True) if keep]


def _any_within_limits(prepared: PreparedRun, count: int) -> Genes:
    problem = prepared.problem
    if (everything := problem.variation.all_points()) is not None:
        shuffled = np.random.default_rng(problem.config.seed).permutation(everything)
        return np.array(_within_limits(list(shuffled), prepared))
    return feasible_points(problem, prepared.evaluator, problem.names, count)
