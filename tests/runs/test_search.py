import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from support import QUICK, contents, non_dominated_rows, read, saved

import archfront
from archfront.deploy.devices.profile import DeviceProfile
from archfront.evolution.hypervolume import hypervolume
from archfront.problem.options import ProblemOptions
from archfront.problem.resolve import search_problem
from archfront.store.run import StoredRun


@pytest.mark.parametrize("selector", ["hv", "nsga3", "astar"])
@pytest.mark.parametrize(("space", "quality"), [("ofa", "top1_pred"), ("darts", "graph_score")])
def test_the_front_is_what_nothing_feasible_dominates(cli, space, quality, selector):
    flags = f"--space {space} --objectives avg_deg,macs,{quality} --selector {selector} --budget 250 --population 30"
    finished = cli("search --winners 0 --out run", flags)
    trials, front = read("run/trials.csv"), read("run/front.csv")
    assert len(trials) == trials.arch.nunique() == 250
    assert list(front) == ["arch", "avg_deg", "macs", quality]
    assert ("--max macs=600M" in finished.err) == (space == "darts")
    feasible = trials[trials.macs <= 600e6]
    assert set(front.arch) == set(feasible.arch.iloc[non_dominated_rows(feasible.iloc[:, 1:4] * [-1, 1, -1])])
    assert cli("score run/front.csv --objectives", f"avg_deg,macs,{quality}").out == Path("run/front.csv").read_text()
    assert Path("run/winners.csv").read_text() == f"arch,avg_deg,macs,{quality}\n"
    assert not Path("run/winners").exists()


def test_the_hypervolume_is_on_a_scale_that_no_seed_changes(cli):
    cli(QUICK, "--out a")
    cli(QUICK, "--out b --seed 1 --selector astar")
    first, second = (json.loads(Path(name, "summary.json").read_text()) for name in "ab")
    assert first["hypervolume_scale"] == second["hypervolume_scale"]
    low, high = np.array(list(first["hypervolume_scale"].values())).T
    scaled = (read("a/front.csv").iloc[:, 1:].to_numpy() - low) / (high - low)
    scaled[:, 0] = 1 - scaled[:, 0]
    assert (first["hypervolume"], first["hypervolume_exact"]) == (pytest.approx(hypervolume(scaled, 1.1).value), True)


def test_a_run_repeats_exactly_from_its_own_settings_file(cli):
    cli(QUICK, "--out a --seed 4 --selector astar --alpha -1 --greedy --min avg_deg=50")
    cli("search --settings a/settings.toml --out b")
    cli("search --settings a/settings.toml --out c --seed 5")
    assert Path("a/trials.csv").read_bytes() == Path("b/trials.csv").read_bytes() != Path("c/trials.csv").read_bytes()


@pytest.mark.parametrize(
    ("options", "objectives"),
    [
        ({}, "avg_deg macs latency top1_pred"),
        ({"width": "1.0,1.2"}, "avg_deg macs latency top1_w10"),
        ({"resolution": 256}, "avg_deg macs latency graph_score"),
        ({"space": "nb201"}, "avg_deg macs latency graph_score"),
        ({"space": "darts"}, "avg_deg macs latency darts_score"),
        ({"data": "digits"}, "avg_deg macs latency top1"),
    ],
)
def test_default_objectives(options, objectives):
    assert search_problem(ProblemOptions.parse(options)).config.objectives == tuple(objectives.split())


def test_avg_deg_alone_on_ofa_warns_and_holds_resolution(cli):
    finished = cli("search --objectives avg_deg,macs --budget 50 --winners 0 --out run")
    assert "misleads" in finished.err
    assert "held at 224" in finished.err
    assert {json.loads(arch)["r"] for arch in read("run/trials.csv").arch} == {224}


def test_winners_step_down_in_cost_and_match_torch():
    result = archfront.search(space="nb201", objectives="graph_score,macs", budget=400, winners=3, resolution=16)
    winners, trials = result.winners, result.trials
    assert winners.graph_score[0] == trials.graph_score.max()
    assert len(winners) == 3
    assert (winners.macs.diff()[1:] < 0).all()
    for winner in winners.itertuples():
        assert winner.graph_score == trials.graph_score[trials.macs <= winner.macs].max()
        assert (winner.macs_counted, winner.weights) == (winner.macs, "untrained")
        assert winner.this_machine_ms > 0
        assert winner.resident_bytes > 0
        images = torch.randn(1, 3, 16, 16)
        session = onnxruntime.InferenceSession(result.folder / winner.file)
        assert session.run(None, {"images": images.numpy()})[0] == pytest.approx(
            result.module(winner.arch)(images).detach().numpy(), abs=1e-3
        )
        assert session.get_modelmeta().custom_metadata_map == {"arch": winner.arch, "weights": "untrained"}


@pytest.mark.slow
def test_the_first_default_search_on_a_machine_needs_no_torch(tmp_path):
    script = "import sys, archfront; archfront.search(budget=200, out='run'); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"ARCHFRONT_CACHE": str(tmp_path)})
    results = StoredRun(Path("run")).results
    assert len(results.baselines) == 3
    assert [set(results.spreads[arch]) for arch in results.winners] == [{"this_machine_ms", "latency"}] * 5


def test_with_one_objective_the_winners_are_the_top_ones():
    result = archfront.search(space="nb201", objectives="avg_deg", budget=60, winners=2, resolution=8)
    assert result.winners.avg_deg.tolist() == result.trials.avg_deg.nlargest(2).tolist()


@pytest.mark.slow
def test_a_winner_whose_measured_latency_breaks_the_limit_is_replaced(cli):
    cli("search --space nb201 --resolution 16 --objectives graph_score,latency --budget 300 --winners 1 --out free")
    limit = 0.6 * read("free/winners.csv").latency_measured[0]
    profile = DeviceProfile.model_validate(archfront.Result("free").stored.plan.profiles["latency"].model_dump())
    profile.model.work = {term: price / 3 for term, price in profile.model.work.items()}
    saved("hopeful.json", profile.model_dump_json())
    finished = cli(
        f"search --settings free/settings.toml --device-profile hopeful.json --max latency={limit} --out tight"
    )
    assert "the next best replaces it" in finished.err
    assert finished.table.latency_measured[0] <= limit


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--space resnet", "choose from ofa, darts"),
        ("--objectives speed", "choose from avg_deg"),
        ("--objectives macs,macs", "twice"),
        ("--selector best", "choose from hv"),
        ("--resolution 130", "multiple of 4"),
        ("--width 2", "not one of"),
        ("--space nb201 --width 1.2", "no width"),
        ("--max macs", "macs=300M"),
        ("--max macs=3,5M", "not a number"),
        ("--max macs=1M", "nearest miss has macs 41.48M"),
        ("--min top1_pred=90", "nearest miss has top1_pred 77"),
        ("--objectives top1_pred --width 1.2", "top1_w10"),
        ("--objectives top1", "needs --data"),
        ("--by params", "--by"),
        ("--maximize macs", "--maximize"),
        ("--budget 0", "budget"),
        ("--population 1000000000", "less than or equal to 5000"),
        ("--objectives " + ",".join(f"o{n}" for n in range(65)), "at most 64"),
        ("--table nothing.csv", "no file"),
        ("--device-profile nothing.json", "cannot read"),
        ("--data nowhere", "neither a folder"),
        ("--settings nothing.toml", "cannot read"),
        ("--objectives nothing:here", "cannot load"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_exits_2_with_its_cause_and_leaves_nothing(cli, flags, cause):
    assert cause in cli("search --out run", flags, status=2).err
    assert not Path("run").exists()


def test_a_misspelled_setting_lists_the_known(cli):
    assert "choose from" in cli("search --settings", saved("s.toml", "budgett = 5"), status=2).err


def test_earlier_results_are_left_alone(cli):
    cli(QUICK, "--out run")
    before = contents("run")
    assert "already holds a run" in cli(QUICK, "--out run --seed 1", status=2).err
    Path("run/report.html").unlink()
    cli("report run")
    assert contents("run") == before
    Path("mine").mkdir()
    saved("mine/front.csv", "mine")
    assert "front.csv" in cli(QUICK, "--out mine", status=2).err


def test_the_library_takes_functions_and_gives_frames():
    def layers(network):
        return len(list(network.modules()))

    result = archfront.search(
        space="nb201", objectives=["macs", layers], maximize=[layers], budget=24, population=8, winners=0
    )
    assert result.front.layers.max() == result.trials.layers.max()
    assert [iteration["evaluations"] for iteration in result.summary["iterations"]] == [8, 16, 24]
    assert result.summary["iterations"][2]["spearman"]["layers"] is not None
    assert len(archfront.resume(result.folder, budget=30, trust=[layers]).trials) == 30


@pytest.mark.slow
def test_the_main_job(cli):
    finished = cli("search --out run")
    assert len(finished.table) == len(list(Path("run/winners").glob("*.onnx"))) == 5
    assert finished.table.top1_pred[0] == read("run/trials.csv").top1_pred.max()
    assert len(json.loads(Path("run/summary.json").read_text())["baselines"]) == 3
    assert len(read("run/trials.csv")) == 10_000
