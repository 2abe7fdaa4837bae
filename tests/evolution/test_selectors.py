import warnings

import numpy as np
import pytest
from support import non_dominated_rows, process, saved

from archfront.evolution.selectors.astar import AStar
from archfront.evolution.selectors.catalogue import SELECTORS, make_selector
from archfront.evolution.selectors.nsga3 import reference_directions


def pools():
    """ContinuousVariation points, coarse ones with many ties, and some with a constant objective."""
    rng = np.random.default_rng(0)
    for _ in range(60):
        costs = rng.random((rng.integers(3, 70), rng.choice([1, 2, 3, 6, 15])))
        costs = (costs * 3).round() if rng.random() < 0.4 else costs * 10.0 ** rng.integers(-3, 9, costs.shape[1]) - 5
        costs[:, -1] *= rng.random() < 0.8
        yield costs, int(rng.integers(1, len(costs) + 1))


@pytest.mark.parametrize("name", SELECTORS)
def test_selectors_keep_n_distinct_rows_and_respect_dominance(name):
    filters = list(warnings.filters)
    for costs, keep in pools():
        kept = make_selector(name, 0, {})(costs, keep)
        assert len(set(kept.tolist())) == len(kept) == keep
        assert (kept == make_selector(name, 0, {})(costs, keep)).all()
        for dropped in np.delete(costs, kept, axis=0) if name != "random" else ():
            assert not ((dropped <= costs[kept]).all(axis=1) & (dropped < costs[kept]).any(axis=1)).any()
    assert ("ignore", None, Warning, None, 0) not in warnings.filters[: len(warnings.filters) - len(filters)]


def astar_step_by_step(costs, keep, alpha, p, diversity, greedy):
    kept, rest = [], list(range(len(costs)))
    while len(kept) + len(split := [rest[row] for row in non_dominated_rows(costs[rest])]) <= keep:
        kept, rest = kept + split, [row for row in rest if row not in split]
        if len(kept) == keep:
            return kept
    low, span = costs[kept + split].min(axis=0), np.ptp(costs[kept + split], axis=0)
    scaled, p = (costs - low) / np.where(span > 0, span, 1), p or costs.shape[1]
    d = {row: np.linalg.norm(scaled[row], p) for row in split}
    if not kept:
        kept = [split.pop(int(np.argmin([d[row] for row in split])))]
    while len(kept) < keep:
        pick = max if diversity == "farthest" else min
        h = {row: pick(np.linalg.norm(scaled[row] - scaled[other], p) for other in kept) for row in split}
        order = sorted(split, key=lambda row: d[row] / max(map(d.get, split)) + alpha * h[row] / max(h.values()))
        kept += order[: 1 if greedy else keep - len(kept)]
        split = [row for row in split if row not in kept]
    return kept


def test_astar_follows_its_definition():
    rng = np.random.default_rng(1)
    for _ in range(60):
        costs, keep = rng.random((50, rng.integers(2, 7))), rng.integers(1, 30)
        options = (
            rng.uniform(-2, 2),
            rng.choice([None, 1.5, 2, np.inf]),
            rng.choice(["farthest", "nearest"]),
            rng.random() < 0.5,
        )
        assert sorted(AStar(*options)(costs, keep)) == sorted(astar_step_by_step(costs, keep, *options))


@pytest.mark.parametrize(("objectives", "count"), [(2, 7), (3, 91), (4, 100), (15, 100), (6, 4)])
def test_nsga3_has_one_direction_for_each_member(objectives, count):
    directions = reference_directions(objectives, count)
    assert len(np.unique(directions.round(6), axis=0)) == count
    assert np.allclose(directions.sum(axis=1), 1)


def test_select_prints_every_column_of_the_kept_rows(cli):
    table = saved("t.csv", "name;top1;ms\nslow;80,5;30\nbad;60;31\nquick;70;5\n")
    assert cli("select --keep 2 --maximize top1", table).out == "name,top1,ms\nslow,80.5,30\nquick,70,5\n"
    assert len(cli("select --keep 9", table).table) == 3
    assert "belongs to --selector astar" in cli("select --keep 1 --alpha 2", table, status=2).err
    assert "astar-spread" in cli("select --keep 1 --selector best", table, status=2).err


@pytest.mark.parametrize(
    "arguments", ["--help", "search --help", "select t.csv --keep 1", "select t.csv --keep 1 --selector nsga3"]
)
def test_light_commands_do_not_import_torch(arguments, monkeypatch):
    saved("t.csv", "a,b\n1,2\n2,1\n")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    finished = process(arguments)
    assert finished.returncode == 0
    assert "typer" in finished.stderr
    assert " torch\n" not in finished.stderr


@pytest.mark.parametrize("name", ["hv", "nsga2", "nsga3"])
def test_selectors_keep_a_spread_of_a_front_and_not_its_cluster(name):
    first = np.array([0.01, 0.02, 0.03, 0.5, 1, 0])
    kept = make_selector(name, 0, {})(np.column_stack([first, 1 - first]), 3)
    assert sorted(first[kept]) == pytest.approx([0, 0.5, 1], abs=0.04)
