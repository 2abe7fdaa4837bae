"""The default search beside Bayesian optimisers on small budgets, and beside pymoo's algorithms on a large one.

Costs are CPU seconds on one thread. A peer's runs are kept in --cache, since together they take about an hour.
The default was designed with other seeds, and on other tables or objectives.
"""

import argparse
import time
from functools import cache, partial
from importlib import import_module
from pathlib import Path

import numpy as np
from common import check, data_file, finish
from scipy.stats import mannwhitneyu
from threadpoolctl import threadpool_limits

from archfront.evolution.external import optuna_samplers, pymoo_algorithms
from archfront.evolution.goal import concatenated
from archfront.evolution.hypervolume import hypervolume
from archfront.evolution.loop import Search
from archfront.evolution.preselection.by_hypervolume import HypervolumePreselector
from archfront.evolution.selectors.greedy_hypervolume import greedy_hypervolume
from archfront.problem.options import ProblemOptions
from archfront.research.problems import TEST_PROBLEMS, BenchmarkProblem, pymoo_problem, space_problem
from archfront.research.single_run import EFFORT

DEVICES = (
    "edgegpu_latency,raspi4_latency,pixel3_latency,eyeriss_latency,fpga_latency,"
    "edgegpu_energy,eyeriss_energy,eyeriss_arithmetic_intensity,fpga_energy"
)
GP, NEHVI, TPE = "optuna:gp", "botorch:qlognehvi", "optuna:tpe"
LARGE = 10_000
SMALL = (50, 100, 300)
# The budget of each seed from 0. A run also gives the figures of the smaller budgets.
SMALL_RUNS = {
    ("nb201", 2): {GP: [50, 300, *[50] * 13], NEHVI: [100, 50, 50], TPE: [100] * 3},
    ("nb201", 3): {GP: [50] * 10},
    ("nb201", 4): {GP: [100, *[50] * 4], NEHVI: [50], TPE: [100] * 3},
    ("nb201", 5): {GP: [50] * 3},
    ("nb201", 6): {GP: [50] * 3},
    ("ofa", 2): {GP: [50], NEHVI: [100], TPE: [100] * 3},
}
LARGE_PROBLEMS = [
    ("nb201", 4),
    ("ofa", 2),
    ("ofa", 4),
    ("ofa-note10", 3),
    ("wfg2", 2),
    ("dtlz2", 3),
    ("wfg6", 6),
    ("dtlz2", 10),
]
LARGE_RUNS = {"pymoo:sms": [LARGE] * 3, "pymoo:rvea": [LARGE] * 3, "pymoo:moead": [LARGE]}
# Beyond this its exact hypervolumes take too long.
SMS_UP_TO = 4
OWN_SEEDS = {"small": 40, "large": 5}


@cache
def benchmark_of(problem: str, count: int) -> BenchmarkProblem:
    if problem in TEST_PROBLEMS:
        return pymoo_problem(problem, count)
    options = {
        "nb201": {
            "table": ["nb201-cifar10", "nb201-devices"],
            "objectives": f"test accuracy,{DEVICES}",
            "maximize": ["test accuracy"],
        },
        "ofa": {"objectives": "top1_pred,macs,params,memory"},
        "ofa-note10": {
            "objectives": "avg_deg,latency,params,memory,wedge,macs",
            "width": 1.2,
            "device_profile": data_file("ofa/note10"),
        },
    }[problem]
    return space_problem(ProblemOptions.parse(options | {"objectives": options["objectives"].split(",")[:count]}))


def population_for(budget: int) -> int:
    """As `search` chooses it."""
    return 100 if budget == LARGE else 20


def peer(name: str, population: int):
    library, _, algorithm = name.partition(":")
    if library == "botorch":
        return import_module("botorch_peer").run
    if library == "optuna":
        return partial(optuna_samplers.run, optuna_samplers.ALGORITHMS[algorithm], population=population)
    return partial(pymoo_algorithms.run, pymoo_algorithms.ALGORITHMS[algorithm], population=population)


@cache
def warm_up(name: str) -> None:
    """Imports, and what BoTorch compiles, are charged to no run."""
    peer(name, 4)(benchmark_of("dtlz2", 2).archive(11, 0))


def peer_run(folder: Path, name: str, problem: str, count: int, budget: int, seed: int) -> np.ndarray:
    """A row for each trial: the CPU seconds until it was made, and then its scaled costs."""
    path = folder / f"{problem}-{count}-{name.replace(':', '-')}-{budget}-{seed}.npy"
    if not path.exists():
        warm_up(name)
        archive, clock = benchmark_of(problem, count).archive(budget, seed), []
        evaluate, run = archive.evaluate, peer(name, population_for(budget))
        archive.evaluate = lambda genes: clock.extend([time.process_time()] * len(genes)) or evaluate(genes)
        began = time.process_time()
        run(archive)
        np.save(path, np.column_stack([np.array(clock) - began, archive.costs[: len(clock)]]))
    return np.load(path)


def own_run(problem: str, count: int, budget: int, seed: int) -> np.ndarray:
    """Like a peer's. It does not start from the space's extremes, since they are not given them."""
    benchmark, began, clock, batches = benchmark_of(problem, count), time.process_time(), [], []
    search = Search(
        benchmark.variation,
        greedy_hypervolume,
        population_for(budget),
        seed,
        preselector=HypervolumePreselector(benchmark.goal),
    )
    for batch in search.run(benchmark.evaluate, budget):
        batches.append(batch)
        clock += [time.process_time() - began] * len(batch.genes)
    return np.column_stack([clock, benchmark.scaled(concatenated(batches))])


def figures(runs: list[np.ndarray], mark: int) -> np.ndarray:
    """Hypervolumes, and seconds."""
    reached = [run[:mark] for run in runs if len(run) >= mark]
    return np.array([(hypervolume(run[:, 1:], effort=EFFORT).value, run[-1, 0]) for run in reached]).T


def race(folder: Path, problem: str, count: int, budgets: dict[str, list[int]], own_seeds: int) -> None:
    peers = {
        name: [peer_run(folder, name, problem, count, budget, seed) for seed, budget in enumerate(each)]
        for name, each in budgets.items()
    }
    most = max(map(max, budgets.values()))
    ours = [own_run(problem, count, most, seed) for seed in range(own_seeds)]
    for mark in [LARGE] if most == LARGE else [mark for mark in SMALL if mark <= most]:
        volumes, seconds = figures(ours, mark)
        print(f"\n{problem}, {count} objectives, {mark} evaluations")
        print(
            f"  hv: {np.median(volumes):.4f} ({volumes.min():.4f} to {volumes.max():.4f}), {np.median(seconds):.2f} s"
        )
        for name in (name for name in peers if max(budgets[name]) >= mark):
            theirs, their_seconds = figures(peers[name], mark)
            p = mannwhitneyu(volumes, theirs).pvalue
            print(
                f"  {name}: {np.median(theirs):.4f} over {len(theirs)} seeds, {np.median(their_seconds):.1f} s; "
                f"hv wins {np.mean(volumes[:, None] > theirs):.0%} of the pairs of runs, p = {p:.2g}"
            )
            if problem not in TEST_PROBLEMS:
                check(
                    f"    p of {name} leading on {problem} by chance",
                    mannwhitneyu(volumes, theirs, alternative="less").pvalue,
                    at_least=0.05,
                )
            if name in (GP, NEHVI):
                check("    share of its time", np.median(seconds) / np.median(their_seconds), at_most=0.1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=list(OWN_SEEDS), help="the budgets")
    parser.add_argument("--cache", type=Path, default=Path("results/strong-peers"))
    parser.add_argument("--seeds", type=int, help="run every peer on so many seeds and the whole budget, for hours")
    arguments = parser.parse_args()
    arguments.cache.mkdir(parents=True, exist_ok=True)
    is_small = arguments.part == "small"
    with threadpool_limits(1):
        for (problem, count), planned in (
            SMALL_RUNS if is_small else dict.fromkeys(LARGE_PROBLEMS, LARGE_RUNS)
        ).items():
            budgets = {name: each for name, each in planned.items() if name != "pymoo:sms" or count <= SMS_UP_TO}
            if arguments.seeds:
                budgets = dict.fromkeys(budgets, [SMALL[-1] if is_small else LARGE] * arguments.seeds)
            race(arguments.cache, problem, count, budgets, max(OWN_SEEDS[arguments.part], arguments.seeds or 0))
    finish()
