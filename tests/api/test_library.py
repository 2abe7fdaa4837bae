import inspect
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import networkx
import numpy as np
import pandas as pd
import pytest
import torch
from support import CELL, QUICK, flags_by_command, read, saved, uniform_subnet
from torch import nn

import archfront
from archfront.layers import Classifier, Conv, GlobalPool, op
from archfront.spaces.nb201 import Nb201
from archfront.spaces.ofa import Ofa

POINTS = pd.DataFrame({"name": list("abcd"), "cost": [1.2, 950, 2, 3], "gain": [1, 9, 5, 4]}, index=[7, 8, 9, 10])


@pytest.mark.parametrize("command", flags_by_command())
def test_every_flag_is_a_typed_and_documented_keyword_of_the_function(command):
    function = getattr(archfront, command)
    own = inspect.signature(function).parameters
    keywords = {f"--{name.replace('_', '-')}" for name, each in own.items() if each.kind is each.KEYWORD_ONLY}
    assert keywords == {flag for flag in flags_by_command()[command] if re.match("--(?!no-|help)", flag)}
    assert all(parameter.annotation is not parameter.empty for parameter in own.values())
    assert all(part in function.__doc__ for part in ("Returns:", "Example:", *(f"\n    {name}: " for name in own)))


def test_score_takes_limits_and_a_width(cli):
    saved("a.txt", uniform_subnet(w=1.2))
    assert list(cli("score a.txt --objectives macs --width 1.2 --max params=9M --min memory=1").table) == [
        "arch",
        "macs",
        "params",
        "memory",
    ]
    assert "has the width 1.2" in cli("score a.txt --objectives macs --width 1.0", status=2).err


def test_a_misspelt_option_is_named():
    with pytest.raises(archfront.InputError, match="unknown setting 'budgte'"):
        archfront.search(budgte=5)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        ("--help", ["torch", "pandas", "scipy", "onnxruntime"]),
        (f"{QUICK} --out run", ["torch", "pandas", "sklearn"]),
        ("score first/front.csv --objectives macs", ["torch", "pandas", "scipy", "onnx", "onnxruntime"]),
    ],
)
def test_a_command_imports_only_what_it_uses(cli, arguments, unwanted):
    cli(f"{QUICK} --out first")  # Fills the cache of edge odds, which takes torch.
    finished = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "archfront", *arguments.split()], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in finished.stderr.splitlines()}
    assert (finished.returncode, "typer" in imported, imported.intersection(unwanted)) == (0, True, set())


def test_points_from_a_frame_an_array_and_a_file():
    POINTS.to_csv("points.csv", index=False)
    volume = 998.8 * 1 + 998 * 4 + 50 * 4
    for table in (POINTS, "points.csv"):
        assert archfront.hypervolume(table, ref=[1000, 0], maximize="gain") == pytest.approx(volume)
        kept = archfront.select(table, keep=3, maximize=["gain"])
        assert (kept.name.tolist(), kept.gain.tolist()) == (["a", "b", "c"], [1, 9, 5])
    assert archfront.select(POINTS, keep=3, maximize="gain").equals(POINTS[:3])
    assert archfront.hypervolume(np.eye(2), ref=np.full(2, 1.1)) == pytest.approx(0.21)
    assert archfront.select(np.array([[2, 2], [1, 1]]), keep=1).index.tolist() == [1]


def test_studies_take_frames_and_return_what_they_write():
    cells = archfront.score(Nb201().texts(Nb201().sample(40, np.random.default_rng(0))), objectives="params")
    cells = cells.rename(columns={"params": "accuracy"})
    validated = archfront.validate(cells, objectives=["avg_deg"])
    assert validated.correlations.set_index("score").kendall["params"] == pytest.approx(1)
    assert read(validated.folder / "correlations.csv").score.tolist() == ["avg_deg", "params", "macs"]
    options = {"selectors": ["nsga2"], "seeds": 2, "population": 2, "ablation": False}
    compared = archfront.compare(table=cells, objectives=["accuracy", "macs"], maximize="accuracy", **options)
    assert compared.runs.hypervolume.tolist() == pytest.approx(read(compared.folder / "runs.csv").hypervolume.tolist())


def test_a_predictor_and_a_profile_from_frames():
    subnets = archfront.score(Ofa().texts(Ofa().sample(40, np.random.default_rng(0))), objectives="top1_pred,macs")
    assert archfront.fit(subnets, column="top1_pred", out="mine.json").networks.sum() == 40
    timings = pd.DataFrame({"arch": subnets.arch, "latency": subnets.macs / 1e7})
    assert archfront.profile(timings=timings, device="abacus").error[0] < 0.01
    again = archfront.score(subnets, objectives="latency", device_profile="profile.json")
    assert again.latency.tolist() == pytest.approx(timings.latency.tolist(), rel=0.02)


def test_a_graph_converts_to_networkx_and_leaves_the_model_alone():
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Conv2d(4, 5, 1))
    weights, state = model[0].weight.clone(), torch.get_rng_state()
    result = archfront.graph([model, CELL], resolution=8)
    for row, known in result.properties.iterrows():
        graph, written = result.to_networkx(row), networkx.read_graphml(result.folder / known.file, node_type=int)
        assert (len(graph), graph.number_of_edges()) == (known.nodes, known.edges)
        assert (dict(graph.nodes), set(graph.edges)) == (dict(written.nodes), set(written.edges))
    assert model.training
    assert torch.equal(model[0].weight, weights)
    assert torch.equal(torch.get_rng_state(), state)


def space_of_depth(depth=2):
    @dataclass(frozen=True)
    class Local(archfront.Space):
        name = "local"
        classes: int = 4
        channels: int = 4

        @property
        def choices(self):
            return [[0, 1]] * depth

        def wire(self):
            net = archfront.Layout(8)
            x = net.image
            for gene in range(depth):
                x = net.choose(gene, [op(f"k{size}", Conv(self.channels, size)) for size in (1, 3)], x)
            net.add(op("head", GlobalPool(), Classifier(self.classes), in_graph=False), x)
            return net

    return Local


@pytest.mark.parametrize(
    ("space", "trials", "channels"), [(space_of_depth(3), 8, 4), (space_of_depth, 4, 4), (space_of_depth()(4, 6), 4, 6)]
)
def test_a_space_that_no_import_can_find(space, trials, channels):
    result = archfront.search(space=space, objectives="macs,params", budget=3, winners=0)
    result = archfront.resume(result, budget=20)
    assert len(result.trials) == trials
    assert next(result.module(result.front.arch[0]).parameters()).shape[0] == channels
    with pytest.raises(archfront.InputError, match="trust"):
        archfront.Result(result.folder).module(result.front.arch[0])
    exported = archfront.export(result, arch=result.front.arch[0], format="onnx", untrained=True, out="shipped")
    assert (exported.files[0], exported.files[-1]) == (Path("shipped/model.onnx"), Path("shipped/card.json"))


def test_a_result_shows_itself_in_a_notebook():
    result = archfront.search(space="nb201", objectives="macs,params", budget=20, winners=0, out="<b>run")
    page = result._repr_html_()
    assert result.front.arch[0] in page
    assert "&lt;b&gt;run" in page


def test_a_list_flag_may_be_repeated(cli):
    table = cli("score --objectives macs --objectives params,memory", saved("a.txt", uniform_subnet())).table
    assert list(table) == ["arch", "macs", "params", "memory"]
