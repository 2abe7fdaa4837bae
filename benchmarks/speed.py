"""The speed of scoring and of the default search, each beside its peer. Run it on an idle machine."""

import tempfile
import time
from pathlib import Path

import numpy as np
from common import archfront, check, finish, seconds_of

from archfront.devices.counting import count_module
from archfront.evolution.variation import Categorical
from archfront.nasgraph.literal import convert
from archfront.objectives.graph import GRAPH_SCORES, graph_objective
from archfront.objectives.objective import Context
from archfront.spaces.catalogue import SPACES
from archfront.spaces.ofa import Ofa, subnet
from archfront.spaces.space import Surrogate
from archfront.weights.supernet import Supernet


def fast_path_against_literal(name: str) -> None:
    space = SPACES[name]()
    small, genes = space.surrogate(Surrogate()), space.sample(10_000, np.random.default_rng(0))
    fast = graph_objective("avg_deg", Context(space)).values
    fast(genes)
    convert(small.layout(genes[0]), genes[0])
    literal = np.mean([seconds_of(convert, small.layout(row), row) for row in genes[:5]])
    each = seconds_of(fast, genes) / len(genes)
    check(f"avg_deg on {name}: {literal:.2g} s literal over {each * 1e6:.1f} µs fast", literal / each, at_least=1000)


def score_against_ofa(folder: Path) -> None:
    genes = Ofa().sample(50_000, np.random.default_rng(0))
    (folder / "subnets.txt").write_text("\n".join(Ofa().texts(genes)))
    ours = archfront("score", folder / "subnets.txt", "--objectives", "avg_deg,macs,params").seconds
    supernet, began = Supernet([1.0], 1000), time.perf_counter()
    for row in genes[:100]:
        count_module(supernet.extract(row), subnet(row).r)
    theirs = (time.perf_counter() - began) / 100 * len(genes)
    check(f"50,000 subnets: {theirs:.0f} s in ofa (from 100 of them) over {ours:.2f} s", theirs / ours, at_least=500)


def all_of_nb201(folder: Path) -> None:
    space = SPACES["nb201"]()
    (folder / "cells.txt").write_text("\n".join(space.texts(Categorical(space.choices).everything())))
    arguments = "score", folder / "cells.txt", "--objectives", ",".join(GRAPH_SCORES)
    seconds = archfront(*arguments, ARCHFRONT_CACHE=str(folder / "empty")).seconds
    check("15,625 cells, five graph scores, empty cache: seconds", seconds, at_most=10)


def default_search(folder: Path) -> None:
    cache = {"ARCHFRONT_CACHE": str(folder / "cache")}
    first, again = (archfront("search", "--out", folder / name, **cache) for name in ("first", "again"))
    check("default search, first time: seconds", first.seconds, at_most=180)
    check("default search: seconds", again.seconds, at_most=45)
    check("default search: GB", max(first.gigabytes, again.gigabytes), at_most=2)
    small, large = (
        archfront("search", "--winners", 0, "--budget", budget, "--out", folder / str(budget), **cache)
        for budget in (10_000, 100_000)
    )
    check(
        f"ten times the budget: {large.seconds:.1f} s over {small.seconds:.1f} s",
        large.seconds / small.seconds,
        at_most=12,
    )
    check("100,000 evaluations: GB", large.gigabytes, at_most=2)
    check("100,000 evaluations: MB of report", (folder / "100000/report.html").stat().st_size / 1e6, at_most=10)


def resnet50(folder: Path) -> None:
    finished = archfront("graph", "timm:resnet50", "--out", folder / "graph")
    check("graph of timm:resnet50: seconds", finished.seconds, at_most=30)
    check("graph of timm:resnet50: GB", finished.gigabytes, at_most=4)


if __name__ == "__main__":
    for space_name in ("nb201", "darts", "ofa"):
        fast_path_against_literal(space_name)
    with tempfile.TemporaryDirectory() as scratch:
        for benchmark in (score_against_ofa, all_of_nb201, default_search, resnet50):
            benchmark(Path(scratch))
    finish()
