"""Run Optuna's samplers, with a space's genes as categorical parameters and its limits as constraints."""

import warnings
from copy import deepcopy
from inspect import signature
from typing import Any

import numpy as np
import optuna

from archfront.evolution.arrays import Indexes
from archfront.evolution.external.archive import MAX_REPEATS, PENALTY, EvaluationArchive
from archfront.evolution.selectors.greedy_hypervolume import greedy_hypervolume

ALGORITHMS = {
    "tpe": optuna.samplers.TPESampler,
    "gp": optuna.samplers.GPSampler,
    "nsga2": optuna.samplers.NSGAIISampler,
    "nsga3": optuna.samplers.NSGAIIISampler,
    "random": optuna.samplers.RandomSampler,
}


def run(code: Any, archive: EvaluationArchive, population: int) -> Indexes:
    """Spend the budget with a sampler's class or a copy of an instance, and return the final population's rows.

    A sampler has no population, so greedy hypervolume selection picks one from the feasible trials.
    """
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            if isinstance(code, type):
                sampler = _instantiate(code, archive.seed, population)
            else:
                sampler = _reseeded(code, archive.seed)
            _optimise(optuna.create_study(directions=["minimize"] * archive.objectives, sampler=sampler), archive)
    finally:
        optuna.logging.set_verbosity(verbosity)
    feasible = np.flatnonzero(archive.violation == 0)
    return feasible[greedy_hypervolume(archive.costs[feasible], population)] if len(feasible) else feasible


def _optimise(study: Any, archive: EvaluationArchive) -> None:
    variation, distributions = archive.variation, optuna.distributions
    genes = {
        f"gene{number}": (
            distributions.CategoricalDistribution(range(int(high) + 1))
            if variation.is_categorical
            else distributions.FloatDistribution(low, high)
        )
        for number, (low, high) in enumerate(zip(*variation.bounds, strict=True))
    }
    repeats = 0
    while not archive.is_exhausted:
        trial, before = study.ask(genes), len(archive.rows)
        point = np.array([[trial.params[name] for name in genes]], dtype=float)
        (costs,), (violation,) = archive.lookup(point)
        if archive.has_limits:
            trial.set_constraint("limits", float(violation))
        if (costs < PENALTY).any():
            study.tell(trial, costs.tolist())
        else:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
        repeats = repeats + 1 if len(archive.rows) == before else 0
        neighbour = archive.new_neighbour(variation.decode(point)[0], set()) if repeats >= MAX_REPEATS else None
        if neighbour is not None:
            values = variation.encode(neighbour[None])[0].astype(int if variation.is_categorical else float)
            study.enqueue_trial(dict(zip(genes, values.tolist(), strict=True)))


def _instantiate(sampler_class: Any, seed: int, population: int) -> Any:
    options = {"seed": seed, "population_size": population, "deterministic_objective": True}
    accepted = signature(sampler_class).parameters
    return sampler_class(**{name: value for name, value in options.items() if name in accepted})


def _reseeded(sampler: Any, seed: int) -> Any:
    """Return a copy of `sampler` with every generator in it seeded.

    Optuna itself can reseed only from the clock. `deepcopy`'s memo lists the generators, however deeply nested.
    """
    parts: dict[int, Any] = {}
    copy = deepcopy(sampler, parts)
    for part in parts.values():
        if type(part).__name__ == "LazyRandomState":
            part.rng.seed(seed)
        elif isinstance(part, optuna.samplers.BaseSampler) and hasattr(part, "_seed"):
            part._seed = seed
    return copy
