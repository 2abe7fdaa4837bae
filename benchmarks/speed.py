"""The speed of searching and scoring, beside the releases and beside peers. Run it on an idle machine."""

import compileall
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import CHECKOUT, archfront, check, measured, photo_set, run_parts, seconds_of, source_of
from ofa.imagenet_classification.elastic_nn.networks import OFAMobileNetV3
from ofa.nas.efficiency_predictor import Mbv3FLOPsModel

from archfront.evolution.variation import CategoricalVariation
from archfront.nasgraph.reference import convert
from archfront.objectives.graph import GRAPH_SCORES, graph_objective
from archfront.objectives.objective import Context
from archfront.spaces.catalogue import SPACES
from archfront.spaces.ofa import Ofa
from archfront.spaces.space import SurrogateSize

RELEASE, RELEASE_WITH_PHOTOS = "4613b67", "63871ae"
REPEATS = 3
SUBNETS, SUBNETS_IN_OFA = 50_000, 1000

LOOP = """import peers
print([[run(10_000, 100, seed)[1] for run in (peers.ours, peers.stock_pymoo)] for seed in range(5)])"""


@contextmanager
def both_trees(commit: str = RELEASE) -> Iterator[tuple[Path, Path]]:
    """This checkout and a release, both compiled as an installation would be."""
    with source_of(commit) as release:
        for tree in (CHECKOUT, release):
            compileall.compile_dir(tree / "archfront", quiet=1)
        yield CHECKOUT, release


def check_speedup(label: str, seconds: float, before: float, at_least: float) -> None:
    check(f"{label}: {before:.1f} s in {RELEASE} over {seconds:.1f} s", before / seconds, at_least=at_least)


def search(space: str, first_speedup: float, folder: Path) -> None:
    """The two take turns, so that a slow spell of the machine falls on both alike."""
    with both_trees() as trees:
        first, *later = (
            [
                archfront(
                    "search",
                    "--space",
                    space,
                    "--out",
                    folder / f"{side}-{repeat}",
                    tree=tree,
                    ARCHFRONT_CACHE=str(folder / f"cache-{side}"),
                )
                for side, tree in enumerate(trees)
            ]
            for repeat in range(1 + REPEATS)
        )
    check_speedup(f"the first search of {space}", *(each.seconds for each in first), at_least=first_speedup)
    seconds = np.median([[each.seconds for each in pair] for pair in later], axis=0)
    check_speedup(f"later searches of {space}", *seconds, at_least=3)
    ours, before = 1000 * np.max([[each.gigabytes for each in pair] for pair in (first, *later)], axis=0)
    check(f"searches of {space}: MB, from {before:.0f} in {RELEASE}", ours, at_most=600)


def photos(folder: Path) -> None:
    """The default search of 500 photos. Each side has an empty cache, and so also times the machine."""
    seconds = []
    with both_trees(RELEASE_WITH_PHOTOS) as trees, photo_set("flowers") as flowers:
        for side, tree in enumerate(trees):
            out = folder / str(side)
            flags = "--space", "pretrained", "--data", flowers, "--out", out
            run = archfront("search", *flags, tree=tree, ARCHFRONT_CACHE=str(folder / f"cache-{side}"))
            print(pd.read_csv(out / "winners.csv")[["top1", "latency_measured"]].round(2).T.to_string(header=False))
            seconds.append(run.seconds)
    ours, before = seconds
    check(f"500 photos: {before:.0f} s in {RELEASE_WITH_PHOTOS} over {ours:.0f} s", before / ours, at_least=2)


def loop_against_pymoo(folder: Path) -> None:
    with both_trees() as trees:
        outputs = [
            measured(
                sys.executable,
                "-P",
                "-c",
                LOOP,
                PYTHONPATH=f"{tree}:{tree / 'benchmarks'}",
                ARCHFRONT_CACHE=str(folder),
            ).output
            for tree in trees
        ]
    (ours, pymoo), (before, pymoo_then) = (np.median(json.loads(output), axis=0) for output in outputs)
    label = f"10,000 evaluations: {ours:.2f} s over stock pymoo's {pymoo:.2f} s, from {before / pymoo_then:.2f}"
    check(f"{label} in {RELEASE}", ours / pymoo, at_most=1)


def fresh_clone(folder: Path) -> None:
    """Of the last commit. Each installs about 6 GB, and neither may use what pip kept from the other."""
    seconds = []
    for commit in ("HEAD", RELEASE):
        with source_of(commit) as tree:
            settings = {"ARCHFRONT_CACHE": str(folder / commit), "PIP_NO_CACHE_DIR": "1", "PYTHONPATH": ""}
            seconds.append(measured("make", "-C", tree, "search", **settings).seconds)
    check_speedup("make search in a fresh clone", *seconds, at_least=2)


def fast_paths(_: Path) -> None:
    for name in ("nb201", "darts", "ofa"):
        fast_path_against_literal(name)


def fast_path_against_literal(name: str) -> None:
    space = SPACES[name]()
    small, genes = space.surrogate(SurrogateSize()), space.sample(10_000, np.random.default_rng(0))
    fast = graph_objective("avg_deg", Context(space)).values
    fast(genes)
    convert(small.layout(genes[0]), genes[0])
    literal = np.mean([seconds_of(convert, small.layout(row), row) for row in genes[:5]])
    each = seconds_of(fast, genes) / len(genes)
    check(f"avg_deg on {name}: {literal:.2g} s literal over {each * 1e6:.1f} µs fast", literal / each, at_least=1000)


def score_against_ofa(folder: Path) -> None:
    """The peer counts only MACs, and is spared its imports and the reading of a file."""
    texts = Ofa().texts(Ofa().sample(SUBNETS, np.random.default_rng(0)))
    (file := folder / "subnets.txt").write_text("\n".join(texts))
    with both_trees() as trees:
        score = partial(archfront, "score", file, "--objectives", "macs")
        ours, before = np.median([[score(tree=tree).seconds for tree in trees] for _ in range(REPEATS)], axis=0)
    peer = Mbv3FLOPsModel(OFAMobileNetV3(ks_list=[3, 5, 7], expand_ratio_list=[3, 4, 6], depth_list=[2, 3, 4]))
    subnets = [fields | {"image_size": fields["r"]} for fields in map(json.loads, texts[:SUBNETS_IN_OFA])]
    theirs = seconds_of(list, map(peer.get_efficiency, subnets)) * SUBNETS / SUBNETS_IN_OFA
    label = f"50,000 subnets: {theirs:.0f} s in ofa (from {SUBNETS_IN_OFA} of them) over {ours:.2f} s"
    check(f"{label}, from {before:.2f} s in {RELEASE}", theirs / ours, at_least=100)


def all_of_nb201(folder: Path) -> None:
    space = SPACES["nb201"]()
    (folder / "cells.txt").write_text("\n".join(space.texts(CategoricalVariation(space.choices).all_points())))
    arguments = "score", folder / "cells.txt", "--objectives", ",".join(GRAPH_SCORES)
    seconds = archfront(*arguments, ARCHFRONT_CACHE=str(folder / "empty")).seconds
    check("15,625 cells, five graph scores, empty cache: seconds", seconds, at_most=10)


def large_budget(folder: Path) -> None:
    cache = {"ARCHFRONT_CACHE": str(folder / "cache")}
    archfront("search", "--winners", 0, "--out", folder / "calibrating", **cache)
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


PARTS = {
    "ofa": partial(search, "ofa", 3.5),
    "darts": partial(search, "darts", 3),
    "photos": photos,
    "loop": loop_against_pymoo,
    "score": score_against_ofa,
    "clone": fresh_clone,
    "fast-paths": fast_paths,
    "nb201": all_of_nb201,
    "budget": large_budget,
    "resnet50": resnet50,
}

if __name__ == "__main__":
    run_parts(PARTS, __doc__)
