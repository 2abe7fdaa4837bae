"""A failure in one step or in one network does not affect the others."""

from pathlib import Path

import numpy as np
import pytest
import torch
from support import CELL, read, saved
from torch import nn

from archfront.common.errors import DivergedError, InputError
from archfront.datasets.images import Data, Images
from archfront.objectives.objective import Objective, ObjectiveInfo
from archfront.problem.evaluator import Evaluator
from archfront.spaces.nb201 import Nb201
from archfront.training.finishing import Finishing
from archfront.training.recipes import Recipe
from archfront.training.trainer import Training
from archfront.weights.random_source import RandomWeights

IMAGES = Images(np.random.default_rng(0).integers(256, size=(24, 8, 8, 3), dtype=np.uint8), np.arange(24) % 2)
DATA = Data("noise", ["a", "b"], IMAGES, IMAGES, 0)
SPACE = Nb201(classes=2, resolution=8, cells=1)
GENES = np.array([SPACE.parse(CELL), SPACE.parse(CELL.replace("none", "skip_connect"))])


class Overflow(nn.Module):
    def __init__(self, steps):
        super().__init__()
        self.steps, self.step = steps, -1

    def forward(self, x):
        self.step += 1
        assert x.dtype == torch.float16
        return x * 1e4 * 1e4 if self.step in self.steps else x


def trained_in_half_precision(monkeypatch, overflowing, **recipe):
    """Train with mixed precision on a CPU, which also has autocast, the scaler and the fused optimisers."""
    monkeypatch.setattr("archfront.training.trainer.uses_mixed_precision", lambda: True)
    monkeypatch.setattr(torch, "empty_like", lambda tensor: torch.full_like(tensor, torch.nan))
    torch.manual_seed(0)
    network = nn.Sequential(
        nn.Conv2d(3, 4, 3), Overflow(overflowing), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 2)
    )
    before = network[0].weight.clone()
    Training(DATA, IMAGES, 4, Recipe(epochs=4, batch_size=8, **recipe)).run(network)
    return network, before


@pytest.mark.parametrize("optimizer", ["adamw", "momentum", "nesterov"])
def test_overflows_in_the_first_and_last_steps_leave_no_trace(monkeypatch, optimizer):
    network, before = trained_in_half_precision(monkeypatch, {0, 11}, optimizer=optimizer)
    assert all(tensor.isfinite().all() for tensor in network.state_dict().values())
    assert not torch.equal(network[0].weight, before)


def test_persistent_overflows_are_divergence(monkeypatch):
    with pytest.raises(DivergedError, match="epoch 4"):
        trained_in_half_precision(monkeypatch, range(2, 12))


@pytest.fixture
def first_diverges(monkeypatch):
    original, requested = RandomWeights.network, []

    def network(source, genes):
        module = original(source, genes)
        requested.append(genes.tolist())
        if genes.tolist() == requested[0]:
            next(module.parameters()).data.fill_(torch.inf)
        return module

    monkeypatch.setattr(RandomWeights, "network", network)


def evaluated(values, genes, job_size=2, evaluator=None):
    objective = Objective(ObjectiveInfo(name="top1", kind="measured", trust=""), values, job_size)
    return (evaluator or Evaluator(map, None))([objective], genes)


def test_a_diverging_network_fails_only_its_trial(first_diverges):
    values, errors = evaluated(RandomWeights(SPACE, DATA).search_accuracy(1, None).values, GENES)
    assert np.isfinite(values[:, 0]).tolist() == [False, True]
    assert "diverged in epoch 1" in errors[0]


@pytest.mark.parametrize("epochs", [0, 1])
def test_a_diverging_network_does_not_affect_the_others(first_diverges, epochs):
    networks = list(map(RandomWeights(SPACE, DATA).network, GENES))
    finishing = Finishing(SPACE, DATA, Recipe(epochs=epochs), "random weights")
    lost, kept = finishing.attempts(networks, GENES, map)
    assert isinstance(lost, DivergedError)
    assert kept.network is networks[1]
    with pytest.raises(InputError, match="lower the learning rate"):
        finishing(networks, GENES)


@pytest.mark.slow
def test_a_diverging_winner_stays_untrained(cli, colours, first_diverges):
    cli("search --space nb201 --resolution 8 --objectives graph_score,macs --budget 50 --winners 2 --out run")
    finished = cli("evaluate run --epochs 1 --data", colours)
    assert "diverged" in finished.err
    winners = read("run/winners.csv")
    assert winners.top1.isna().tolist() == [True, False]
    assert winners.weights[0] == "untrained"
    assert Path("run", winners.file[1]).exists()
    table = cli("evaluate --epochs 1 --resolution 8 --data", colours, saved("a.txt", "\n".join(winners.arch))).table
    assert table.top1.isna().tolist() == [True, False]


@pytest.fixture
def no_pauses(monkeypatch):
    monkeypatch.setattr("archfront.problem.evaluator.MEMORY_PAUSES", (0, 0, 0))


@pytest.mark.parametrize(
    "error", [MemoryError(), torch.OutOfMemoryError("CUDA"), RuntimeError("DefaultCPUAllocator: can't allocate memory")]
)
def test_a_temporary_lack_of_memory_fails_nothing(no_pauses, error):
    calls = []

    def values(genes):
        calls.append(genes)
        if len(calls) < 6:
            raise error
        return genes[:, 0] * 1.0

    assert evaluated(values, np.array([[1], [2]])).values.tolist() == [[1], [2]]


def test_a_network_too_large_fails_and_a_full_machine_stops_the_search(no_pauses):
    evaluator, room = Evaluator(map, None), [2]

    def values(genes):
        if genes.max() > room[0]:
            raise MemoryError
        return genes[:, 0] * 1.0

    assert evaluated(values, np.array([[2], [3]]), evaluator=evaluator).errors == ["", "top1 raised MemoryError:"]
    room[0] = 0
    with pytest.raises(OSError, match="fitted before"):
        evaluated(values, np.array([[1]]), evaluator=evaluator)
