"""What earlier releases stored must open in this one. A new format version adds a sample, and keeps the old."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import CELL, SAMPLES, read, saved, uniform_subnet, write_images
from torch import nn

import archfront
from archfront import InputError
from archfront.datasets.sources import load_data
from archfront.migrations import comparisons
from archfront.migrations.images import reader_for
from archfront.problem.options import SelectorOptions
from archfront.spaces.nb201 import Nb201
from archfront.store.run import StoredRun
from archfront.training.checkpoints import load_checkpoint, load_weights
from archfront.training.finishing import Finishing
from archfront.training.recipes import Recipe
from archfront.training.trainer import Training


def keeps_every_cell(table, before):
    new, old = (pd.read_csv(path, dtype=str) for path in (table, before))
    return new[old.columns].equals(old)


def test_a_run_of_version_1(cli):
    shutil.copytree(SAMPLES / "run-1", "run")
    assert len(archfront.Result("run").trials) == 12
    assert cli("report run").table.top1.notna().all()
    before = read("run/trials.csv")
    assert before.equals(read(SAMPLES / "run-1-trials.csv"))


def test_a_run_of_version_1_can_be_extended(cli):
    shutil.copytree(SAMPLES / "run-1-unfinished", "run")
    cli("resume run")
    assert len(read("run/trials.csv")) == 30


def test_a_trained_run_of_version_1_keeps_its_weights_and_cards(cli):
    shutil.copytree(stored := SAMPLES / "run-1-trained", "run")
    assert cli("evaluate run").table.top1[0] == read(stored / "winners.csv").top1[0]
    assert keeps_every_cell("run/winners.csv", stored / "winners.csv")
    old, new = (json.loads((folder / "winners/winner-1.json").read_text()) for folder in (stored, Path("run")))
    old["preprocessing"]["fit"] = "crop"
    del new["figures"]["balanced_top1"]
    assert {name: new[name] for name in old} == old


def test_a_pretrained_runs_smoothed_accuracy_is_no_longer_called_measured():
    shutil.copytree(SAMPLES / "run-2", "run")
    assert {info.name: info.kind for info in StoredRun(Path("run")).plan.columns}["top1"] == "predicted"


def test_a_pretrained_run_of_version_2(cli):
    shutil.copytree(stored := SAMPLES / "run-2", "run")
    assert cli("evaluate run").table.top1[0] == read(stored / "winners.csv").top1[0]
    for table in ("winners.csv", "baselines.csv"):
        assert keeps_every_cell(Path("run", table), stored / table)


def test_an_imagenet_run_of_version_3(cli):
    shutil.copytree(stored := SAMPLES / "run-3", "run")
    assert "stock" in cli("report run").out
    for table in ("winners.csv", "baselines.csv"):
        assert keeps_every_cell(Path("run", table), stored / table)


def test_a_run_of_version_4_can_be_extended(cli):
    shutil.copytree(stored := SAMPLES / "run-4", "run")
    cli("resume run --budget 20")
    trials = read("run/trials.csv")
    assert len(trials) == 20
    assert trials[:12].equals(read(stored / "trials.csv"))


def test_a_study_of_version_2_keeps_what_was_told_and_what_is_pending():
    shutil.copytree(SAMPLES / "study-2", "study")
    study = archfront.Study("study")
    assert len(study.pending) == 2
    for arch in [*study.pending, *study.ask(100)]:
        study.tell(arch, {"error": 20})
    trials = archfront.Result("study").trials
    assert trials.error.fillna(0).tolist() == [10, 11, 12, 0, *[20] * 8]
    assert trials.error_[3] == "out of memory"


def test_an_earlier_run_on_wordnet_folders_keeps_its_split():
    write_images(Path("set"), ["n01440764", "n01443537"], 10)
    as_before = load_data("set", read=reader_for("by-name"))
    assert as_before.test.names() == load_data("set", imagenet=False).test.names() != load_data("set").test.names()


def test_an_unfinished_training_of_version_1_is_found_by_its_name():
    space, data = Nb201(resolution=8), load_data("digits", read=reader_for("shuffled"))
    genes = np.array(space.parse(read(SAMPLES / "run-1-trained/winners.csv").arch[0]))
    finishing = Finishing(space, data, Recipe(epochs=300), "random weights", Path())
    new, old = finishing.checkpoint(space.module(genes), genes), saved("63354fdf0a59b6d7.pt", "")
    assert finishing.checkpoint(space.module(genes), genes) == old != new


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("comparison-1", "--problem dtlz2 --counts 3 --selectors nsga2,astar --seeds 2"),
        ("comparison-1-space", "--space nb201 --objectives macs,params,memory --counts 2 --selectors nsga2 --seeds 1"),
        ("comparison-2", "--space nb201 --objectives macs,params --selectors nsga2,hv --seeds 1"),
        ("comparison-3", "--space nb201 --objectives macs,params --selectors nsga2,hv --seeds 1"),
    ],
)
def test_an_earlier_comparison_is_not_run_again(cli, name, flags):
    shutil.copytree(SAMPLES / name, "kept")
    cli("compare --population 4 --no-ablation --figures none --out kept", flags)
    assert set(Path("kept").glob("trials/*")) == {
        Path("kept/trials", file.name) for file in (SAMPLES / name).glob("trials/*")
    }
    assert Path("kept/summary.csv").read_bytes() == (SAMPLES / name / "summary.csv").read_bytes()


@pytest.mark.parametrize(
    "space", sorted(path.stem.removesuffix("-front") for path in SAMPLES.glob("seeded/*-front.csv"))
)
def test_a_seeded_search_gives_the_tables_of_version_1(cli, space):
    """Counts and NSGA-II, whose results do not depend on how a processor rounds."""
    flags = "--objectives params,macs,memory --min params=100k --selector nsga2 --budget 24 --population 8 --seed 3"
    cli("search --winners 0 --out run --space", space, flags)
    for table in ("trials.csv", "front.csv"):
        assert Path("run", table).read_bytes() == (SAMPLES / "seeded" / f"{space}-{table}").read_bytes()


def test_pnas_cells_of_version_1_score_as_they_did(cli):
    """Its searches joined only the loose ends of a cell, which NDS does not, so they are not repeated."""
    stored = SAMPLES / "seeded/nds-pnas-trials.csv"
    scored = cli("score --space nds-pnas --objectives params,macs,memory", stored).table
    assert scored.equals(read(stored).drop(columns="feasible"))


def test_a_run_with_a_later_releases_setting_is_read_but_not_continued(cli):
    shutil.copytree(SAMPLES / "run-1", "run")
    with closing(sqlite3.connect("run/run.sqlite")) as database, database:
        database.execute("UPDATE documents SET content = 'novelty = 1' || char(10) || content WHERE name = 'settings'")
    cli("report run")
    assert "setting novelty of a later release" in cli("resume run --budget 20", status=2).err


def test_a_profile_and_a_predictor_of_version_1():
    latency = archfront.score(
        CELL, objectives="latency", resolution=8, device_profile=SAMPLES / "profile-1.json"
    ).latency[0]
    assert latency == pytest.approx(0.20798414)
    top1 = archfront.score(uniform_subnet(), objectives="top1_pred", predictor=SAMPLES / "predictor-1.json").top1_pred[
        0
    ]
    assert top1 == pytest.approx(54.124494)


def tiny_network():
    return nn.Sequential(nn.Flatten(), nn.Linear(12, 10))


def test_a_checkpoint_and_weights_of_version_1(capsys):
    data, network = load_data("digits"), tiny_network()
    Training(data, data.train, 2, Recipe(epochs=2), checkpoint=Path(shutil.copy(SAMPLES / "checkpoint-1.pt", "."))).run(
        network
    )
    assert "resuming after epoch 1" in capsys.readouterr().err
    load_weights(SAMPLES / "weights-1.safetensors", network)
    assert torch.equal(network[1].weight, load_checkpoint(SAMPLES / "checkpoint-1.pt")["model"]["1.weight"])


def test_newer_versions_are_refused_by_name(cli):
    shutil.copytree(SAMPLES / "run-1", "run")
    with closing(sqlite3.connect("run/run.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "run has format version 99" in cli("report run", status=2).err
    saved("a.txt", uniform_subnet())
    for flags, name in (("latency --device-profile", "profile"), ("top1_pred --predictor", "predictor")):
        newer = saved("new.json", json.dumps(json.loads((SAMPLES / f"{name}-1.json").read_text()) | {"version": 99}))
        assert f"{name} new.json has format version 99" in cli("score a.txt --objectives", flags, newer, status=2).err
    torch.save({"version": 99}, "new.pt")
    with pytest.raises(InputError, match=r"checkpoint new\.pt has format version 99"):
        load_checkpoint(Path("new.pt"))


def test_a_torn_or_pickled_checkpoint_is_refused():
    Path("torn.pt").write_bytes((SAMPLES / "checkpoint-1.pt").read_bytes()[:900])
    torch.save({"version": 1, "model": Path()}, "pickled.pt")
    for name in ("torn.pt", "pickled.pt"):
        with pytest.raises(InputError, match="is damaged"):
            load_checkpoint(Path(name))


def test_the_epochs_of_version_1_are_recovered_so_that_a_shorter_training_replaces_nothing(cli):
    shutil.copytree(stored := SAMPLES / "run-1-trained", "run")
    finished = cli("evaluate run --epochs 0")
    assert "keeps its weights, which were trained for more epochs" in finished.err
    assert finished.table.top1[0] == read(stored / "winners.csv").top1[0]


def test_runs_of_version_1s_preselection_are_not_mixed_with_todays():
    def wanted(*seeds):
        run = SelectorOptions(selector="nsga2").model_dump() | {"objectives": 3, "code": "", "scale": None}
        return {str(seed): run | {"seed": seed, "screen": "gain"} for seed in seeds}

    shutil.copytree(SAMPLES / "comparison-1", "kept")
    stored = next(Path("kept/runs").iterdir())
    stored.rename(stored.with_stem(comparisons._file_name(wanted(0)["0"], "")))
    assert list(comparisons.old_results(Path("kept"), wanted(0), None)) == ["0"]
    assert not comparisons.old_results(Path("kept"), wanted(0, 1), None)
