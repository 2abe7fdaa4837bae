import json
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import rankdata
from support import CELL, saved, uniform_subnet
from torch import fx, nn

import archfront
from archfront import InputError
from archfront.objectives.accuracy import SHIPPED
from archfront.objectives.proxies import scores as proxy_scores
from archfront.objectives.proxies.objective import PROXIES
from archfront.spaces.catalogue import SPACES
from archfront.spaces.nb201 import Nb201


def test_fit_reproduces_the_shipped_predictor(data, cli):
    checks = cli("fit", *sorted(data.glob("ofa/mbnv3w10_*.csv")), data / "ofa/top1_r128_160_192.csv").table.set_index(
        "resolution"
    )
    assert checks.kendall[224] >= 0.94
    assert checks.mean_error[224] <= 0.12
    assert (checks.mean_error <= 0.3).all()
    made, shipped = (json.loads(path.read_text()) for path in (Path("predictor.json"), SHIPPED))
    assert made["coefficients"] == pytest.approx(shipped["coefficients"], abs=1e-4)
    assert "Intel Labs" in shipped["credit"]


def test_a_users_own_predictor(cli):
    space = SPACES["ofa"](widths=(1.2,))
    known = archfront.score(space.texts(space.sample(80, np.random.default_rng(0))), objectives="macs")
    known.assign(top1=3 * np.log(known.macs)).to_csv("measured.csv")
    cli("fit measured.csv --out mine.json")
    predicted = cli("score measured.csv --objectives top1_pred --predictor mine.json").table.top1_pred
    assert predicted.to_numpy() == pytest.approx(3 * np.log(known.macs), abs=0.1)


@pytest.mark.parametrize(
    ("arch", "cause"), [(uniform_subnet(w=1.2), "top1_w10"), (uniform_subnet(r=256), "256 px"), (CELL, "nb201")]
)
def test_the_estimate_refuses_outside_its_domain(arch, cause):
    with pytest.raises(InputError, match=cause):
        archfront.score(arch, objectives="top1_pred")


def test_top1_w10_is_the_estimate_at_width_one(capsys):
    wide = archfront.score(uniform_subnet(w=1.2), objectives="top1_w10").top1_w10[0]
    assert "unvalidated ranking" in capsys.readouterr().err
    assert wide == archfront.score(uniform_subnet(), objectives="top1_pred").top1_pred[0]


def traced_peak(network):
    """Return the most elements alive in a real forward pass, with norms and activations fused into their layer."""

    class Tracer(fx.Tracer):
        def is_leaf_module(self, module, name):
            return not isinstance(module, nn.Sequential)

    traced = fx.GraphModule(network, Tracer().trace(network))
    interpreter, peak = fx.Interpreter(traced), 0
    run_node = interpreter.run_node

    def watch(node):
        nonlocal peak
        result = run_node(node)
        is_fused = (
            node.op == "call_module"
            and not node.target.endswith(".0")
            and isinstance(traced.get_submodule(node.target), nn.BatchNorm2d | nn.ReLU | nn.Hardswish)
        )
        alive = {id(tensor): tensor.numel() for tensor in [*interpreter.env.values(), *[result] * (not is_fused)]}
        peak = max(peak, sum(alive.values()))
        return result

    interpreter.run_node = watch
    with torch.no_grad():
        interpreter.run(torch.zeros(1, *network.input_shape))
    return peak


@pytest.mark.parametrize(("name", "tolerance"), [("ofa", 0), ("darts", 0.1), ("nb201", 0.35)])
def test_memory_against_a_traced_forward_pass(name, tolerance):
    space = SPACES[name]()
    genes = space.sample(3, np.random.default_rng(0))
    counted = archfront.score(space.texts(genes), objectives="memory,params")
    for row, activations in zip(genes, counted.memory / 4 - counted.params, strict=True):
        assert activations == pytest.approx(traced_peak(space.module(row)), rel=tolerance)
    assert (
        4 * archfront.score(space.texts(genes), objectives="memory", precision="int8").memory == counted.memory
    ).all()


def test_saliencies_on_a_network_small_enough_to_do_by_hand():
    def network():
        linear = nn.Linear(2, 2, bias=False)
        linear.weight.data = torch.tensor([[1.0, -2.0], [1.0, -2.0]])
        return nn.Sequential(nn.Flatten(), linear)

    images, labels = torch.tensor([[3.0, 4.0]]), torch.tensor([0])
    # Both logits are −5, so the gradient is ∓½ × the image.
    assert proxy_scores.saliencies(network(), images, labels) == pytest.approx(
        {"grad_norm": 12.5**0.5, "snip": 11, "fisher": 12.5}
    )
    assert proxy_scores.synflow(network(), images, labels) == pytest.approx({"synflow": np.log(7)})


def test_every_proxy_is_seeded_and_warns_when_it_is_given_noise(capsys, colours):
    cell = Nb201().spell([3, 0, 0, 0, 2, 0])
    options = {"objectives": list(PROXIES), "resolution": 8}
    on_noise = archfront.score(cell, **options)
    assert "being given noise" in capsys.readouterr().err
    assert np.isfinite(on_noise[list(PROXIES)]).all(axis=None)
    assert on_noise.naswot[0] == on_noise.relu_logdet[0]
    on_images = archfront.score(cell, data=colours, **options)
    assert "noise" not in capsys.readouterr().err
    assert on_images.snip[0] != on_noise.snip[0]
    assert on_noise.equals(archfront.score(cell, **options))


def test_a_rank_sum_gives_ties_their_average_rank():
    cells = Nb201().texts(Nb201().sample(40, np.random.default_rng(0)))
    scores = archfront.score(cells, objectives="avg_deg,macs,avg_deg+macs")
    assert scores.macs.duplicated().any()
    assert scores["avg_deg+macs"].tolist() == (rankdata(scores.avg_deg) + rankdata(-scores.macs)).tolist()


def test_an_objective_from_an_entry_point(cli, monkeypatch, tmp_path):
    (tmp_path / "mine-1.dist-info").mkdir()
    saved("mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    saved("mine-1.dist-info/entry_points.txt", "[archfront.objectives]\ntensors = counting_plugin:tensors\n")
    saved("counting_plugin.py", "def tensors(network): return sum(p.numel() for p in network.parameters())")
    monkeypatch.syspath_prepend(tmp_path)
    table = cli("score --objectives tensors,params", saved("a.txt", CELL)).table
    assert table.tensors[0] == table.params[0]
    assert "graph_score" in cli("score a.txt --objectives tensor", status=2).err


@pytest.mark.parametrize(
    ("command", "column", "cause"),
    [
        ("fit", "top1_error", "is an error"),
        ("validate", "macs", "--column"),
        ("profile --timings", "latency (s)", "not in milliseconds"),
        ("profile --timings", "params", "--column"),
        ("profile --out t.csv --timings", "ms", "being read"),
    ],
)
def test_a_column_that_means_something_else_is_refused(cli, command, column, cause):
    assert cause in cli(command, saved("t.csv", f'arch,{column}\n"{uniform_subnet()}",25'), status=2).err


def test_repeated_rows_of_a_table_are_averaged():
    table = saved("t.csv", f"arch,joules\n{CELL},1\n{CELL},4\n")
    assert archfront.score(CELL, table=table, objectives="joules").joules[0] == 2.5
