from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.optimize import minimize
from pymoo.problems import get_problem
from pymoo.util.ref_dirs import get_reference_directions
from scipy.stats import kendalltau
from support import read, saved

import archfront
from archfront.evolution.hypervolume import hypervolume
from archfront.research import runner
from archfront.research.single_run import hull_area
from archfront.research.statistics import holm, kendall, median, wilcoxon_p_value
from archfront.spaces.nb201 import Nb201

SMALL = "compare --problem dtlz2 --counts 3 --population 6 --budget 90 --seeds 2 --no-ablation --figures none --out c"


def test_statistics_against_known_values():
    assert median(range(1, 21)) == (10.5, 6, 15)
    assert holm([0.01, 0.04, 0.03]) == pytest.approx([0.03, 0.06, 0.06])
    assert wilcoxon_p_value(np.arange(1, 7), np.zeros(6)) == pytest.approx(2 / 64)
    assert wilcoxon_p_value([1, 2], [1, 2]) == 1
    assert hull_area(np.indices((2, 2, 2)).reshape(3, -1).T) == pytest.approx(6)


def test_the_interval_of_kendall_covers_the_truth():
    samples = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], (300, 60))
    intervals = [kendall(*sample.T) for sample in samples]
    assert 0.9 < np.mean([low < 2 / np.pi * np.arcsin(0.7) < high for _, low, high in intervals]) < 0.99


def test_an_interrupted_comparison_keeps_its_runs(cli, monkeypatch):
    run_one, calls = runner._run_one, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 6:
            raise KeyboardInterrupt
        return run_one(*arguments)

    monkeypatch.setattr(runner, "_run_one", interrupted)
    cli(SMALL, status=130)
    assert "5 of the 14 runs" in cli(SMALL).err
    assert len(calls) == 15
    runs = read("c/runs.csv")
    assert set(runs.evaluations) == {90}
    assert (runs.hypervolume >= runs.final_hypervolume).all()
    assert (
        runs[["igd_plus", "spread", "distance_to_ideal", "seconds", "peak_mb", "pymoo_version"]].notna().all(axis=None)
    )
    assert "another problem" in cli(SMALL, "--problem dtlz1", status=2).err
    assert "15 generations" in cli(SMALL, "--budget 30", status=2).err


def test_the_papers_experiment_and_its_ablation(cli):
    cli("compare --problem uniform --counts 4,5 --selectors nsga3,astar --seeds 3 --figures none --out c")
    runs = read("c/runs.csv")
    assert runs.groupby("objectives").population.first().tolist() == [20, 25]
    ablated = runs[runs.ablation]
    assert (ablated.alpha.min(), ablated.alpha.max(), set(ablated.diversity.dropna())) == (
        -2,
        2,
        {"farthest", "nearest"},
    )
    areas = runs[~runs.ablation].groupby("selector").area_3d.median()
    assert areas["astar"] < areas["nsga3"]


def test_a_listed_space_is_scaled_by_its_true_front(cli):
    flags = (
        "--objectives graph_score,macs,avg_deg --counts 3 --selectors hv,random --population 5 --budget 75 --seeds 7"
    )
    summary = cli("compare --space nb201 --no-ablation --figures none --out c", flags).table
    assert summary.verdict[1] == "worse than hv"
    assert summary.hypervolume_gap.between(0, 0.5).all()


@pytest.mark.parametrize("problem", ["dtlz1", "dtlz7", "wfg1", "wfg9"])
def test_test_problems_up_to_15_objectives(cli, problem):
    cli(
        f"compare --problem {problem} --counts 2,15 --selectors nsga3 --population 4",
        "--seeds 1 --no-ablation --figures none --out c",
    )
    assert read("c/runs.csv").objectives.tolist() == [2, 15]


@pytest.mark.slow
def test_nsga3_matches_stock_pymoo_on_dtlz2(cli):
    cli(
        "compare --problem dtlz2 --counts 4 --selectors nsga3 --population 56 --budget 5600",
        "--seeds 6 --no-ablation --figures none --out c",
    )
    problem, directions = (
        get_problem("dtlz2", n_var=13, n_obj=4),
        get_reference_directions("das-dennis", 4, n_partitions=5),
    )
    stock = [
        hypervolume(minimize(problem, NSGA3(directions), ("n_eval", 5600), seed=seed).pop.get("F")).value
        for seed in range(6)
    ]
    ours = read("c/runs.csv").final_hypervolume
    assert abs(ours.mean() - np.mean(stock)) < 2 * max(ours.std(), np.std(stock, ddof=1))


def test_a_small_table_claims_no_correlation_at_equal_macs(cli):
    cells = Nb201().texts(Nb201().sample(50, np.random.default_rng(0)))
    pd.DataFrame({"arch": cells, "accuracy": archfront.score(cells, objectives="macs").macs / 1e7}).to_csv("t.csv")
    table = cli("validate t.csv --objectives avg_deg --out v").table.set_index("score")
    assert table.kendall["macs"] == pytest.approx(1)
    assert table.equal_macs_kendall.isna().all()


def test_validate_on_a_table_whose_answers_are_known(cli):
    cells = list(set(Nb201().texts(Nb201().sample(320, np.random.default_rng(0)))))
    known = archfront.score(cells, objectives="avg_deg,params")
    pd.DataFrame({"arch": cells, "error": -known.avg_deg}).to_csv("t.csv")
    finished = cli("validate t.csv --objectives avg_deg,avg_deg+wedge --watts 20 --out v")
    table = finished.table.set_index("score")
    assert list(table.index) == ["avg_deg", "avg_deg+wedge", "params", "macs"]
    assert table.loc[
        "avg_deg", ["spearman", "kendall", "top10_kendall", "equal_macs_kendall"]
    ].tolist() == pytest.approx([1] * 4, abs=0.01)
    assert table.kendall["params"] == pytest.approx(kendalltau(known.params, known.avg_deg).statistic)
    bias = read("v/operation_bias.csv").set_index("score")
    assert bias.bias["avg_deg"] == pytest.approx(0, abs=1e-9)
    assert bias.loc["accuracy"].idxmax() == "nor_conv_3x3"
    search = read("v/random_search.csv").set_index(["score", "draws"])
    assert search.accuracy["avg_deg"].tolist() == search.accuracy["accuracy"].tolist()
    assert search.joules["avg_deg", 200] == pytest.approx(40 * search.seconds["avg_deg", 100])
    assert "Verdict: avg_deg, avg_deg+wedge beat counting parameters." in Path("v/report.html").read_text()
    assert finished.err.splitlines()[-1] == "Verdict: avg_deg, avg_deg+wedge beat counting parameters."
    assert read("v/against_params.csv").difference[0] == pytest.approx(1 - table.kendall["params"], abs=0.01)


def test_validate_asks_which_column_is_the_accuracy(cli, data):
    assert "class_scene" in cli("validate", data / "transnas/micro.csv", status=2).err
    table = cli("validate --column class_scene --objectives avg_deg", data / "transnas/micro.csv").table
    assert table.kendall[0] == pytest.approx(0.53, abs=0.04)


def test_pairs_are_corrected_for_their_number():
    options = {"counts": 3, "seeds": 6, "population": 4, "ablation": False, "figures": "none"}
    pairs = archfront.compare(problem="dtlz2", selectors="nsga2,astar,random", **options).pairs
    assert pairs.p_holm.tolist() == pytest.approx(list(holm(pairs.p.tolist())))
    assert (pairs.p_holm > pairs.p).any()


def test_runs_on_a_table_that_has_changed_are_made_again():
    space = Nb201()
    cells = list(dict.fromkeys(space.texts(space.sample(200, np.random.default_rng(0)))))
    options = {"selectors": "nsga2", "seeds": 1, "population": 2, "ablation": False, "figures": "none", "out": "kept"}

    def largest_error(values):
        saved("t.csv", "arch,error\n" + "".join(f"{cell},{value}\n" for cell, value in zip(cells, values, strict=True)))
        fixed = {"error": (0, 10), "macs": (0, 1e9)}
        return archfront.compare(table="t.csv", objectives="error,macs", range=fixed, **options).trials.error.max()

    assert (largest_error([1] * len(cells)), largest_error([2] * len(cells))) == (1, 2)


def test_compare_gives_its_weights_to_top1(cli, colours, tiny_checkpoint):
    flags = "compare --space timm:mobilenetv3_small_050 --objectives top1,macs --epochs 0 --data"
    assert "not a checkpoint of timm's" in cli(flags, colours, "--weights", tiny_checkpoint, status=2).err
