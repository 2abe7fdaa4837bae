"""Run the search loop of a run: replay the stored generations, and store new ones as they finish."""

import time
from contextlib import closing
from itertools import chain
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from archfront.common.errors import InputError
from archfront.common.messages import log, progress
from archfront.evolution.arrays import Genes
from archfront.evolution.goal import Batch, concatenated
from archfront.evolution.hypervolume import hypervolume
from archfront.evolution.preselection.by_predictor import PredictorPreselector
from archfront.problem.evaluator import Evaluator
from archfront.problem.problem import Problem
from archfront.problem.scale import on_scale
from archfront.runs.engine import Engine
from archfront.store.database import Trials
from archfront.store.records import Iteration
from archfront.store.run import StoredRun

GIVE_UP_AFTER = 10
"""A search stops once this many trials have failed and none has succeeded."""
# Committing a generation of cheap objectives takes longer than making it again after a kill.
CHEAP_COMMIT_SECONDS = 0.25


class PreparedRun(NamedTuple):
    """All that the search of a planned run needs."""

    problem: Problem
    evaluator: Evaluator
    engine: Engine


def evolve(run: StoredRun, prepared: PreparedRun, began: float) -> None:
    """Search until the run's budget is spent. A resumed run continues exactly as an unbroken one would."""
    problem, evaluator, engine = prepared
    search = engine.new_search(run.config.seed)
    assert run.config.budget
    total, preselector = run.config.budget + run.start.reused, search.preselector
    history = _stored_generations(run, prepared)
    run.reopen()
    batches = list(history)
    adapters = dict.fromkeys(objective.adapt for objective in problem.objectives if objective.adapt)
    is_cheap = not any(part.is_expensive for each in problem.objectives for part in (each, *each.parts))
    buffer = _TrialBuffer(run, CHEAP_COMMIT_SECONDS if is_cheap else 0)

    def evaluate(fresh: Genes, generation: int) -> Batch:
        genes = fresh
        if adapters:
            # Training the shared weights outdates every value, so the population is measured again.
            archive = [search.population] if search.population else []
            if kept := [*archive, *history[generation:]]:
                genes = np.concatenate([concatenated(kept).latest().genes, fresh])
            for adapt in adapters:
                adapt(genes, generation, evaluator.executor)
        values, errors = evaluator(problem.objectives, genes)
        batch = problem.goal.batch(genes, values)
        if isinstance(preselector, PredictorPreselector):
            batches.append(batch)
            earlier = [each for each in run.results.iterations if each.iteration <= generation]
            run.results.iterations = [*earlier, _iteration(run, preselector, batches, len(fresh), generation)]
        run.results.seconds = time.monotonic() - began
        buffer.add(Trials(np.full(len(genes), generation), problem.space.texts(genes), values, errors))
        return batch

    any_succeeded = any(np.isfinite(batch.violation).any() for batch in history)
    shown = 0
    # The loop's matrices are small: one thread is quicker, and adds in the same order on any machine.
    with closing(buffer), threadpool_limits(1, "blas"), progress("Searching", total) as advance:
        for batch in search.run(evaluate, total, history):
            advance(len(search.known) - shown)
            shown = len(search.known)
            any_succeeded |= bool(np.isfinite(batch.violation).any())
            if not any_succeeded and shown >= GIVE_UP_AFTER and search.generation > len(history):
                return
    if shown < total:
        log.info("There are only %d architectures to choose from, and all were evaluated.", shown)


class _TrialBuffer:
    """Commits the first batch of trials at once, and later ones together, at most once in `seconds`."""

    def __init__(self, run: StoredRun, seconds: float) -> None:
        self._run, self._seconds, self._due = run, seconds, 0.0
        self._batches: list[Trials] = []

    def add(self, trials: Trials) -> None:
        self._batches.append(trials)
        if time.monotonic() >= self._due:
            self.close()

    def close(self) -> None:
        batches, self._batches = self._batches, []
        if batches:
            generations, archs, values, errors = zip(*batches, strict=True)
            self._run.save(Trials(np.hstack(generations), [*chain(*archs)], np.vstack(values), [*chain(*errors)]))
            self._due = time.monotonic() + self._seconds


def _stored_generations(run: StoredRun, prepared: PreparedRun) -> list[Batch]:
    trials = run.store.trials(len(prepared.problem.objectives))
    if not trials.archs:
        return []
    stored, ends = stored_batch(trials, prepared), np.flatnonzero(np.diff(trials.generations)) + 1
    return [stored.take(rows).latest() for rows in np.split(np.arange(len(trials.archs)), ends)]


def stored_batch(trials: Trials, prepared: PreparedRun) -> Batch:
    """Return stored trials as a batch, or raise InputError if a cheap objective now gives other values."""
    problem = prepared.problem
    stored = problem.goal.batch(problem.space.parse_all(trials.archs), trials.values)
    for column, objective in enumerate(problem.objectives):
        if not objective.is_expensive:
            now = prepared.evaluator.values(objective, stored.genes)
            before = stored.values[:, column]
            if not (np.isclose(now, before, rtol=1e-6, atol=0) | np.isnan(before)).all():
                raise InputError(
                    f"{objective.name} no longer gives the values that the run stored, so it cannot go on. "
                    "Has a table or the predictor changed?"
                )
    return stored


def _iteration(
    run: StoredRun, preselector: PredictorPreselector, batches: list[Batch], fresh: int, generation: int
) -> Iteration:
    """Log and return the hypervolume so far, and how well the surrogate ranked the `fresh` newest points."""
    known, new = concatenated(batches).latest(), batches[-1].take(np.arange(-fresh, 0))
    spearman = {run.names[column]: rho for column, rho in preselector.spearman(new).items()}
    volume = hypervolume(on_scale(known.values[known.violation == 0], run.goal, run.plan.scale)).value
    correlations = "".join(f", Spearman of {name} {rho:.2f}" for name, rho in spearman.items() if rho is not None)
    log.info("Iteration %d: %d evaluated, hypervolume %.4f%s", generation + 1, len(known.genes), volume, correlations)
    return Iteration(iteration=generation + 1, evaluations=len(known.genes), hypervolume=volume, spearman=spearman)
