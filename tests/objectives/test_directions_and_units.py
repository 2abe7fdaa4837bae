"""Every value has the direction and the unit that its column or objective declares."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import CELL, QUICK, SAMPLES, read, write_images

import archfront
from archfront import InputError
from archfront.spaces.nb201 import Nb201
from archfront.spaces.ofa import Ofa
from archfront.tables.directions import is_error_name


def counted(space, count):
    return archfront.score(space.texts(space.sample(count, np.random.default_rng(0))), objectives="macs")


@pytest.fixture(scope="module")
def cells():
    return counted(Nb201(), 20).rename(columns={"macs": "size"})


@pytest.fixture(scope="module")
def subnets():
    known = counted(Ofa(), 30)
    return known.assign(top1=4 * np.log(known.macs)).drop(columns="macs")


def test_error_columns_are_recognised_by_whole_words():
    assert all(
        map(is_error_name, ["error", "Top-1 Err (%)", "val_loss", "testError", "valerr", "top1err", "error rate"])
    )
    assert not any(map(is_error_name, ["transferred accuracy", "lossless top1", "inferred", "terrain", "glossary acc"]))


@pytest.mark.parametrize(
    ("title", "flags", "kendall"),
    [
        ("transferred accuracy", [], 1),
        ("test error", [], -1),
        ("test error", ["--maximize", "test error"], 1),
        ("perplexity", ["--minimize", "perplexity"], -1),
    ],
)
def test_the_direction_of_an_accuracy_column(cli, cells, title, flags, kendall):
    cells.rename(columns={"size": title}).to_csv("t.csv")
    table = cli("validate t.csv --objectives macs", flags).table.set_index("score")
    assert table.kendall["macs"] == pytest.approx(kendall)


def test_the_direction_of_a_users_score(cells):
    table = cells.assign(accuracy=cells["size"], cost=-cells["size"])

    def kendall(objectives, **direction):
        return archfront.validate(table, table=table, objectives=objectives, **direction).correlations.kendall[0]

    assert [kendall("cost"), kendall("cost", minimize="cost")] == pytest.approx([-1, 1])
    assert kendall("cost+size", maximize="size", minimize="cost") == pytest.approx(1)
    with pytest.raises(InputError, match="both"):
        kendall("cost", maximize="cost", minimize="cost")
    with pytest.raises(InputError, match="--minimize: unknown"):
        kendall("cost", minimize="macs")
    with pytest.raises(InputError, match="--maximize 'accuracy with focal loss' or"):
        archfront.validate(cells.rename(columns={"size": "accuracy with focal loss"}), objectives="macs")


def test_a_runs_own_table_keeps_its_directions(cli):
    cli("search --space nb201 --objectives graph_score,wedge,macs --budget 30 --winners 0 --out first")
    cli("search --table first/trials.csv --objectives graph_score,wedge,macs --winners 0 --out again")
    assert set(read("again/front.csv").arch) == set(read("first/front.csv").arch)
    shutil.copy("first/trials.csv", "copied.csv")
    cli("search --table copied.csv --objectives graph_score --winners 0 --out copy")
    best = read("copied.csv").graph_score.max()
    assert read("copy/front.csv").graph_score[0] == best
    assert archfront.hypervolume("first/trials.csv", objectives="graph_score", ref=[0]) == pytest.approx(best)


@pytest.mark.slow
def test_a_maximised_column_ranks_winners_before_graph_scores_and_has_the_kind_table(cells):
    def depth(network):
        return len(list(network.modules()))

    table = cells.rename(columns={"size": "accuracy"})
    options = {"maximize": ["accuracy", depth], "budget": 3, "winners": 0}
    summary = archfront.search(table=table, objectives=["avg_deg", depth, "accuracy"], **options).summary
    assert summary["winners_by"] == "accuracy"
    assert [info["kind"] for info in summary["objectives"]] == ["proxy", "custom", "table"]


def test_proxies_never_see_test_images(capsys):
    write_images(Path("photos/val"), ["red", "green"], 4, size=8)
    options = {"objectives": "naswot", "resolution": 8}
    given_test_images = archfront.score(CELL, data="photos", **options)
    assert "has only test images" in capsys.readouterr().err
    assert given_test_images.equals(archfront.score(CELL, classes=2, **options))


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda known: known.assign(top1=known.top1.mask(known.index == 4, 0.76)), "row 5.*is a fraction"),
        (lambda known: known.assign(top1=known.top1 / 100), "in percent"),
        (lambda known: known.rename(columns={"top1": "val_loss"}), "an error or a loss"),
        (lambda known: known.assign(top1=100 - known.top1).rename(columns={"top1": "nll"}), "values fall"),
    ],
)
def test_fit_rejects_values_that_are_not_top1_in_percent(subnets, corrupt, cause):
    corrupt(subnets).to_csv("t.csv")
    with pytest.raises(InputError, match=cause):
        archfront.fit("t.csv")


def test_fit_leaves_out_failed_runs(subnets, capsys):
    failed = subnets.assign(top1=subnets.top1.mask(subnets.index < 3, 0))
    archfront.fit(failed.rename(columns={"top1": "transferred accuracy"}), out="with.json")
    assert "failed runs, and left out (3)" in capsys.readouterr().err
    archfront.fit(subnets[3:], out="without.json")
    assert Path("with.json").read_text() == Path("without.json").read_text()


@pytest.mark.slow
def test_verify_takes_the_median_of_repeats_and_rejects_other_units(cli):

    flags = "--space nb201 --resolution 8 --objectives latency --budget 4 --winners 1 --out run --device-profile"
    winner = cli("search", flags, SAMPLES / "profile-1.json").table
    repeats = winner.loc[[0, 0, 0], ["arch", "latency"]]
    for factor, unit in ((1e-3, "in seconds"), (1e3, "in microseconds")):
        repeats.assign(latency=factor * repeats.latency).to_csv("t.csv")
        assert unit in cli("verify run --timings t.csv", status=2).err
    repeats.assign(warm=repeats.latency * [1.1, 1.0, 3.0]).to_csv("t.csv")
    verified = cli("verify run --timings t.csv --column warm").table
    assert verified.latency_measured[0] == pytest.approx(1.1 * winner.latency[0])


@pytest.mark.slow
def test_timings_that_look_like_seconds_give_a_warning(cli, subnets):
    subnets.assign(latency=subnets.top1 / 4000).to_csv("t.csv")
    assert "if they are seconds" in cli("profile --timings t.csv").err


def test_help_gives_flags_no_value_and_suggested_commands_are_quoted(cli):
    assert "bool" not in cli("--help").out + cli("export --help").out
    cli(QUICK, "--out", ["my run"])
    assert "`archfront resume 'my run'`" in cli(QUICK, "--out", ["my run"], status=2).err
