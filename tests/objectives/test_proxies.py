from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import rankdata
from support import CELL, DARTS_V2, saved
from torch import nn

import archfront
from archfront import InputError
from archfront.objectives.proxies import az_nas, scores
from archfront.objectives.proxies.objective import PROXIES
from archfront.spaces.catalogue import SPACES
from archfront.spaces.nb201 import Nb201

TINY = {"resolution": 8}


def test_swap_counts_the_different_patterns():
    # Over three images the four units are on as 110, 110, 011 and 000.
    images = torch.tensor([[1.0, 2, -1, -1], [3, 1, 1, 0], [-1, 0, 2, -5]]).reshape(3, 1, 2, 2)
    assert scores.swap(nn.Sequential(nn.ReLU(), nn.ReLU()), images, None) == {"swap": 3}


def test_swap_depends_on_both_darts_cells():
    pooled = DARTS_V2.replace("sep_conv_3x3", "avg_pool_3x3")
    reduced = DARTS_V2.replace("max_pool_3x3", "sep_conv_3x3")
    counts = archfront.score([pooled, DARTS_V2, reduced], objectives="swap").swap
    assert counts[0] < counts[1] < counts[2] < 2**16


def test_az_nas_terms_on_known_blocks():
    torch.manual_seed(0)
    noise = torch.randn(64, 4, 15, 15, requires_grad=True)
    assert az_nas.spectral_entropy(noise.detach()) == pytest.approx(np.log(4), abs=0.01)
    assert az_nas.spectral_entropy(noise.detach()[:, [0, 0, 0]]) == pytest.approx(0, abs=1e-4)
    assert az_nas.trainability(noise, 3 * noise) == pytest.approx(2 - 3 - 1 / 3, abs=0.1)
    assert az_nas.trainability(noise, noise[:, :, ::2, ::2] / 2) == pytest.approx(2 - 0.5 - 2, abs=0.1)


@pytest.mark.parametrize(
    ("name", "channels"),
    [("nb201", [16] * 6 + [32] * 6 + [64] * 6), ("darts", [48] + [192] * 4 + [384] * 5 + [768] * 5)],
)
def test_az_nas_reads_the_stem_and_each_cell(name, channels):
    space = SPACES[name](resolution=64 if name == "darts" else 8)
    network = space.module(space.sample(1, np.random.default_rng(0))[0])
    assert [each.shape[1] for each in az_nas.block_outputs(network, torch.randn(2, *network.input_shape))] == channels


def test_az_nas_sums_log_ranks_and_puts_a_dead_cell_last(capsys):
    cells = Nb201().texts(np.array([[3, 3, 2, 1, 3, 2], [2, 0, 0, 0, 4, 0], [0] * 6]))
    found = archfront.score(cells, objectives="az_nas,macs", **TINY)
    assert "noise" not in capsys.readouterr().err
    assert found.az_nas[0] > found.az_nas[1] > found.az_nas[2] == 0
    assert (np.exp(found.az_nas) / rankdata(found.macs)).round(9).isin([1, 8, 12, 18, 27]).all()


@pytest.mark.slow
def test_every_proxy_scores_a_transformer():
    arch = '{"embed_dim":16,"depth":12,"num_heads":3,"mlp_ratio":4}'
    assert np.isfinite(archfront.score(arch, objectives=list(PROXIES), resolution=32)[list(PROXIES)]).all(axis=None)


def test_a_users_proxy_gets_the_batch_of_the_built_in_ones(colours, capsys):
    def overwriting(network, images, /):
        return images.zero_().sum()

    def own_norm(network, x, y):
        nn.functional.cross_entropy(network(x), y).backward()
        return sum(layer.weight.grad.norm() for layer in scores.weighted_layers(network))

    def classes(network, scale=1, *, labels):
        return scale * len(labels.unique())

    found = archfront.score(CELL, objectives=[overwriting, own_norm, classes, "grad_norm"], data=colours, **TINY).iloc[
        0
    ]
    assert (found.own_norm, found.classes) == (pytest.approx(found.grad_norm), 3)
    assert "noise" not in capsys.readouterr().err
    archfront.score(CELL, objectives=[classes], **TINY)
    assert "classes is meant for images and is being given noise" in capsys.readouterr().err


def declaring(maximize):
    def size(network):
        return sum(parameter.numel() for parameter in network.parameters())

    size.maximize = maximize
    return size


def test_a_declared_direction_steers_a_search():
    result = archfront.search(space="nb201", objectives=[declaring(True)], budget=4, population=4, winners=0)
    assert result.front["size"].tolist() == [result.trials["size"].max()]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"objectives": [declaring("yes")]}, "not True or False"),
        ({"objectives": [declaring(False)], "maximize": "size"}, "declares maximize = False"),
        ({"objectives": [declaring(True)], "minimize": "size"}, "declares maximize = True"),
        ({"objectives": [lambda network, a, b, c: 0]}, "only images and labels"),
    ],
)
def test_an_invalid_direction_or_signature_is_rejected(options, cause):
    with pytest.raises(InputError, match=cause):
        archfront.validate(pd.DataFrame({"arch": [CELL], "accuracy": [90]}), **options)


def test_validate_follows_a_declared_direction(cli):
    cells = Nb201().texts(Nb201().sample(12, np.random.default_rng(0)))
    archfront.score(cells, objectives="params").rename(columns={"params": "accuracy"}).to_csv("t.csv")
    saved("mine.py", "def less(net): return -sum(p.numel() for p in net.parameters())\nless.maximize = False")
    finished = cli("validate t.csv --objectives mine:less --out v")
    assert finished.table.kendall[0] == pytest.approx(1)
    assert "taken to be better" not in finished.err
    assert "no score is shown to beat counting parameters" in Path("v/report.html").read_text()


def test_grasp_by_hand():
    linear = nn.Linear(1, 2, bias=False)
    linear.weight.data = torch.tensor([[np.log(3)], [0]], dtype=torch.float32)
    # The probabilities are ¾ and ¼, so the gradient is ∓¼, and the Hessian times the gradient is ∓3/32.
    assert scores.grasp(linear, torch.ones(1, 1), torch.tensor([0])) == pytest.approx({"grasp": 3 / 32 * np.log(3)})


def test_naswot_by_hand():
    # The images agree on two of three units, so the matrix with its identity is [[4, 2], [2, 4]].
    images = torch.tensor([[1.0, 1, -1], [1, -1, -1]])
    assert scores.naswot(nn.ReLU(), images, None) == pytest.approx({"naswot": np.log(12)})
