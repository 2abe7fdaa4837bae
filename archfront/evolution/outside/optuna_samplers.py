"""Optuna's samplers. A space's genes are categorical to them, and limits are their constraints."""

import warnings
from copy import deepcopy
from inspect import signature
from typing import Any

import numpy as np

from archfront.common.deferred import deferred
from archfront.evolution.arrays import Indexes
from archfront.evolution.outside.ledger import PATIENCE, WORST, Ledger
from archfront.evolution.selectors.gain import greedy_hypervolume

optuna = deferred("optuna")

SAMPLERS = {
    "tpe": "TPESampler",
    "gp": "GPSampler",
    "nsga2": "NSGAIISampler",
    "nsga3": "NSGAIIISampler",
    "random": "RandomSampler",
}


def run(code: Any, ledger: Ledger, population: int) -> Indexes:
    """Spend the budget with a class or a copy of an instance. A sampler has no population, so `hv` picks one."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            sampler = _made(code, ledger.seed, population) if isinstance(code, type) else _reseeded(code, ledger.seed)
            _optimise(optuna.create_study(directions=["minimize"] * ledger.objectives, sampler=sampler), ledger)
    finally:
        optuna.logging.set_verbosity(verbosity)
    feasible = np.flatnonzero(ledger.violation == 0)
    return feasible[greedy_hypervolume(ledger.costs[feasible], population)] if len(feasible) else feasible


def _optimise(study: Any, ledger: Ledger) -> None:
    variation, kinds = ledger.variation, optuna.distributions
    genes = {
        f"gene{number}": (
            kinds.CategoricalDistribution(range(int(high) + 1))
            if variation.is_categorical
            else kinds.FloatDistribution(low, high)
        )
        for number, (low, high) in enumerate(zip(*variation.bounds, strict=True))
    }
    repeats = 0
    while not ledger.is_spent:
        trial, before = study.ask(genes), len(ledger.rows)
        point = np.array([[trial.params[name] for name in genes]], dtype=float)
        (costs,), (violation,) = ledger.answer(point)
        if ledger.has_limits:
            trial.set_constraint("limits", float(violation))
        if (costs < WORST).any():
            study.tell(trial, costs.tolist())
        else:
            study.tell(trial, state=optuna.trial.TrialState.FAIL)
        repeats = repeats + 1 if len(ledger.rows) == before else 0
        if repeats >= PATIENCE and (neighbour := ledger.neighbour(variation.decode(point)[0], set())) is not None:
            places = variation.encode(neighbour[None])[0].astype(int if variation.is_categorical else float)
            study.enqueue_trial(dict(zip(genes, places.tolist(), strict=True)))


def _made(kind: Any, seed: int, population: int) -> Any:
    options = {"seed": seed, "population_size": population, "deterministic_objective": True}
    return kind(**{name: value for name, value in options.items() if name in signature(kind).parameters})


def _reseeded(sampler: Any, seed: int) -> Any:
    """Optuna can reseed a sampler only from the clock. Copying it finds each generator, however deep it lies."""
    parts: dict[int, Any] = {}
    copy = deepcopy(sampler, parts)
    for part in parts.values():
        if type(part).__name__ == "LazyRandomState":
            part.rng.seed(seed)
        elif isinstance(part, optuna.samplers.BaseSampler) and hasattr(part, "_seed"):
            part._seed = seed
    return copy
