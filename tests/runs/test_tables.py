import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import contents, non_dominated_rows, read

from archfront.evolution.variation import CategoricalVariation
from archfront.spaces.nb201 import EDGES, NASLIB_EDGES, NASLIB_OPERATIONS, OPERATIONS, Nb201

SEARCH = "search --table quality.csv --table device.csv --maximize score --winners 0 --population 10 --out run"


@pytest.fixture(autouse=True)
def tables():
    """Two tables of 60 cells, in different spellings and orders. Ten of the timings are placeholders."""
    rng = np.random.default_rng(0)
    genes = rng.permutation(CategoricalVariation(Nb201().choices).all_points())[:60]
    truth = pd.DataFrame({"arch": Nb201().texts(genes), "score": rng.random(60), "ms": [*[-1] * 10, *rng.random(50)]})
    truth[["arch", "score"]].assign(macs=np.arange(60)).to_csv("quality.csv")
    tuples = [
        str(tuple(NASLIB_OPERATIONS.index(OPERATIONS[row[EDGES.index(edge)]]) for edge in NASLIB_EDGES))
        for row in genes
    ]
    pd.DataFrame({"net": tuples, "ms": truth.ms, "joules": 7 * truth.ms, "macs": 1})[::-1].to_csv(
        "device.csv", sep=";", decimal=","
    )
    return truth


def test_tables_are_joined_and_only_complete_rows_are_drawn(cli, tables):
    finished = cli(SEARCH, "--objectives score,ms --missing ms=-1")
    assert "10 of the tables' 60" in finished.err
    complete = tables[10:]
    assert set(read("run/trials.csv").arch) == set(complete.arch)
    assert set(read("run/front.csv").arch) == set(
        complete.arch.iloc[non_dominated_rows(complete[["score", "ms"]] * [-1, 1])]
    )
    assert json.loads(Path("run/summary.json").read_text())["hypervolume_scale"]["ms"] == [
        complete.ms.min(),
        complete.ms.max(),
    ]


def test_placeholders_and_near_duplicates_are_pointed_out(cli):
    finished = cli(SEARCH, "--objectives score,ms,joules")
    assert "--missing 'ms=-1'" in finished.err
    assert "ms and joules correlate" in finished.err


def test_a_clash_between_files_must_be_spelled_out(cli):
    assert "quality.csv:macs or" in cli(SEARCH, "--objectives score,macs", status=2).err
    cli(SEARCH, "--objectives score,quality.csv:macs,params --budget 15")
    assert read("run/trials.csv")["quality.csv:macs"].max() < 60
    cli("resume run --budget 20")


def test_a_column_wins_over_a_built_in_objective(cli):
    assert "the table's column" in cli("search --table quality.csv --objectives macs --winners 0 --out run").err
    assert read("run/front.csv").macs.tolist() == [0]


def test_a_changed_table_stops_a_resume(cli):
    cli(SEARCH, "--objectives score,ms --budget 20")
    read("quality.csv").assign(score=0.5).to_csv("quality.csv")
    before = contents("run")
    assert "no longer gives" in cli("resume run --budget 30", status=2).err
    assert contents("run") == before


def test_a_comparison_never_reuses_runs_of_a_changed_table(cli):
    command = "compare --table device.csv --objectives macs,ms,joules --selectors nsga2 --seeds 1 --population 2"
    command += " --figures none"
    cli(command, "--no-ablation --out c")
    assert "already finished" in cli(command, "--no-ablation --out c").err
    Path("device.csv").write_text(Path("device.csv").read_text().replace(";-7,0;", ";-6,0;", 1))
    assert "already finished" not in cli(command, "--no-ablation --out c").err


def test_published_tables_by_name(cli, data):
    flags = "--table nb201-cifar10 --table nb201-devices --missing edgetpu_latency=-1 --budget 40 --winners 0"
    finished = cli("search", flags, ["--objectives", "test accuracy,edgetpu_latency", "--maximize", "test accuracy"])
    assert "4699 of the tables' 15625" in finished.err
