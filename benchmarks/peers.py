"""Compare the default selector with stock pymoo and Optuna on the default OFA objectives. Use an idle machine."""

import tempfile
import time
import tracemalloc
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import optuna
from common import check, finish, seconds_of
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.core.problem import Problem
from pymoo.operators.crossover.sbx import SBX
from pymoo.operators.mutation.pm import PM
from pymoo.operators.repair.rounding import RoundingRepair
from pymoo.operators.sampling.rnd import IntegerRandomSampling
from pymoo.optimize import minimize
from pymoo.util.ref_dirs import get_reference_directions

from archfront.evolution.hypervolume import hypervolume
from archfront.evolution.selectors.catalogue import SELECTORS, make_selector
from archfront.evolution.selectors.nsga3 import reference_directions
from archfront.problem.options import RunOptions
from archfront.research.problems import space_problem
from archfront.runs.engine import InitialPopulation
from archfront.runs.plan import prepare_run
from archfront.runs.search import evolve
from archfront.store.database import Store
from archfront.store.run import StoredRun

SEEDS = range(3)
PROBLEM = space_problem(RunOptions())
CHOICES = [sorted(set(values)) for values in PROBLEM.variation.choices]


def costs_of(indexes, seen):
    """Evaluate points that are given as an index into each gene's values, and append their costs to `seen`."""
    genes = np.column_stack(
        [np.take(values, column) for values, column in zip(CHOICES, np.asarray(indexes, int).T, strict=True)]
    )
    seen.append(PROBLEM.scaled(PROBLEM.evaluate(PROBLEM.variation.canonical(genes))))
    return seen[-1]


def ours(budget, population, seed, selector="hv"):
    """Run our search, without the space's extremes as initial points, since the peers are not given them."""
    with tempfile.TemporaryDirectory() as folder:
        settings = RunOptions(budget=budget, population=population, seed=seed, selector=selector)
        Store.create(Path(folder), {"settings": settings.toml()})
        prepared = prepare_run(StoredRun(Path(folder)), map)
        prepared = prepared._replace(engine=replace(prepared.engine, initial=InitialPopulation()))
        seconds = seconds_of(evolve, StoredRun(Path(folder)), prepared, time.monotonic())
        return StoredRun(Path(folder)).hypervolume.value, seconds


def stock_pymoo(budget, population, seed):
    """Run NSGA-III with the operators that pymoo's manual gives for integers. Making the directions is not timed."""
    seen = []

    class Subnets(Problem):
        def _evaluate(self, x, out, *_, **__):
            out["F"] = costs_of(x, seen)

    problem = Subnets(
        n_var=len(CHOICES), n_obj=4, xl=0, xu=np.array([len(values) - 1 for values in CHOICES]), vtype=int
    )
    rounded = {"prob": 1.0, "eta": 3.0, "vtype": float, "repair": RoundingRepair()}
    directions = get_reference_directions("energy", 4, population, seed=1)
    algorithm = NSGA3(directions, sampling=IntegerRandomSampling(), crossover=SBX(**rounded), mutation=PM(**rounded))
    seconds = seconds_of(partial(minimize, seed=seed), problem, algorithm, ("n_eval", budget))
    return hypervolume(np.concatenate(seen)[:budget]).value, seconds


def with_optuna(sampler, budget, population, seed):
    """Run an Optuna sampler. Only Optuna's own time counts, since it evaluates one network at a time."""
    seen, evaluating = [], []

    def objective(trial):
        indexes = [trial.suggest_categorical(f"gene{gene}", range(len(values))) for gene, values in enumerate(CHOICES)]
        evaluating.append(seconds_of(costs_of, [indexes], seen))
        return seen[-1][0].tolist()

    options = {"population_size": population} if sampler is optuna.samplers.NSGAIIISampler else {}
    study = optuna.create_study(directions=["minimize"] * 4, sampler=sampler(seed=seed, **options))
    seconds = seconds_of(study.optimize, objective, budget) - sum(evaluating)
    return hypervolume(np.concatenate(seen)).value, seconds


def race(budget, population, peers):
    """Run all algorithms, interleaved by seed so that a slow spell affects them alike, and return our time ratios."""
    algorithms = {"archfront": ours, **peers}
    results = [[run(budget, population, seed) for run in algorithms.values()] for seed in SEEDS]
    medians = dict(zip(algorithms, np.median(results, axis=0), strict=True))
    for name in algorithms:
        print(
            f"{budget} evaluations, {name}: hypervolume {medians[name][0]:.4f} in {medians[name][1]:.2f} s", flush=True
        )
    for name in peers:
        check(
            f"{budget} evaluations: lead in hypervolume over {name}",
            medians["archfront"][0] - medians[name][0],
            at_least=0,
        )
    return {name: medians["archfront"][1] / seconds for name, (_, seconds) in medians.items()}


def time_one_selection(name):
    costs = np.random.default_rng(0).random((1000, 15))
    make_selector(name, 0, {})(costs[:20, :3], 10)
    reference_directions.cache_clear()
    check(
        f"{name} keeps 100 of 1,000 at 15 objectives: seconds",
        seconds_of(make_selector(name, 0, {}), costs, 100),
        at_most=0.2,
    )
    reference_directions.cache_clear()
    tracemalloc.start()
    make_selector(name, 0, {})(costs, 100)
    check(f"{name}: MB", tracemalloc.get_traced_memory()[1] / 1e6, at_most=500)
    tracemalloc.stop()


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    for selector_name in SELECTORS:
        time_one_selection(selector_name)
    genetic = {
        "archfront's nsga3": partial(ours, selector="nsga3"),
        "stock pymoo": stock_pymoo,
        "Optuna's NSGA-III": partial(with_optuna, optuna.samplers.NSGAIIISampler),
    }
    race(500, 20, genetic | {"Optuna's TPE": partial(with_optuna, optuna.samplers.TPESampler)})
    shares = race(10_000, 100, genetic)
    check("time as a share of stock pymoo's", shares["stock pymoo"], at_most=1)
    check("time as a share of Optuna's NSGA-III's", shares["Optuna's NSGA-III"], at_most=0.1)
    finish()
