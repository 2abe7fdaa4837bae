from types import SimpleNamespace

import numpy as np
import pytest

import archfront
from archfront.spaces.nb201 import Nb201
from archfront.store.run import StoredRun
from archfront.winners import selection


def picked_latencies(monkeypatch, latencies, top1):
    monkeypatch.setattr(selection, "judge_of", lambda _: 0)
    monkeypatch.setattr(selection, "cost_of", lambda _: 1)
    trials = SimpleNamespace(values=np.column_stack([top1, latencies]))
    run = SimpleNamespace(trials=trials, names=["top1", "latency"], plan=SimpleNamespace(classes=10))
    return latencies[selection._by_ratio(run, np.arange(len(latencies)), 5)].tolist()


def test_winners_step_down_by_equal_ratios_to_the_last_useful_network(monkeypatch):
    halvings = np.arange(0, 10, 0.25)
    # 85% of the lead over chance is a top-1 of 78, which is four halvings down.
    assert picked_latencies(monkeypatch, 16 / 2**halvings, 90 - 2.99 * halvings) == pytest.approx([16, 8, 4, 2, 1])


def test_a_bunched_front_gives_no_twins(monkeypatch):
    latencies = np.array([4, 3.99, 3.98, 2, 1.99, 1.98, 0.5])
    assert picked_latencies(monkeypatch, latencies, np.linspace(90, 89, 7)) == [4, 2, 0.5]


def test_a_disconnected_cell_is_never_picked():
    space = Nb201()
    cells = space.texts(np.array([[3, 0, 3, 0, 0, 0], [0, 0, 0, 2, 0, 0], [0, 0, 0, 1, 0, 0], [0] * 6]))
    table = archfront.score(cells, objectives="macs").assign(merit=[4, 3, 1, 2])[["arch", "merit"]]
    result = archfront.search(table=table, objectives="merit,macs", maximize="merit", winners=0)
    run = StoredRun(result.folder)
    assert cells[2] not in set(result.front.arch)
    assert selection.select_timed(run, run.feasible, 5, run.goal, lambda _: None, space) == cells[1:3]
