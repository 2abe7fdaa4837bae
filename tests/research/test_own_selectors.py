import sys
from pathlib import Path

import numpy as np
import optuna
import pytest
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.rvea import RVEA
from pymoo.optimize import minimize
from pymoo.problems import get_problem
from support import read, saved

import archfront
from archfront.evolution.external import optuna_samplers, pymoo_algorithms
from archfront.evolution.goal import Goal, concatenated
from archfront.evolution.tabular import TabularVariation
from archfront.evolution.variation import CategoricalVariation
from archfront.research.paper import Cell, latex_table
from archfront.research.problems import BenchmarkProblem
from archfront.research.verdicts import Pair, Verdict

SOURCE = """
import numpy as np

class Sum:
    def select(self, objectives, keep):
        return np.argsort(objectives.sum(axis=1), kind="stable")[:keep]

def lottery(objectives, keep):
    return np.random.permutation(len(objectives))[:keep].tolist()
"""
SEARCH = {"space": "nb201", "objectives": "macs,params", "budget": 24, "population": 6, "winners": 0}
TINY = {
    "problem": "dtlz2",
    "counts": 2,
    "population": 4,
    "budget": 60,
    "seeds": 2,
    "ablation": False,
    "figures": "none",
}
POINTS = np.array([[5.0, 5], [1, 2], [9, 0], [2, 2]])


@pytest.fixture
def mine():
    yield saved("mine.py", SOURCE)
    sys.modules.pop("mine", None)


class Remembering:
    def __init__(self, column=0):
        self.column, self.calls = column, 0

    def select(self, objectives, keep):
        self.calls += 1
        return np.argsort(objectives[:, self.column])[:keep]


def test_select_takes_a_name_an_entry_point_or_an_object(cli, mine):
    table = saved("t.csv", "a,b\n5,5\n1,2\n9,0\n2,2\n")
    assert cli("select --keep 2 --selector mine:Sum", table).out == "a,b\n1,2\n2,2\n"
    assert cli("select --keep 1 --selector mine:Sum --maximize a", table).out == "a,b\n9,0\n"
    Path("mine-1.dist-info").mkdir()
    saved("mine-1.dist-info/METADATA", "Name: mine\nVersion: 1\n")
    saved("mine-1.dist-info/entry_points.txt", "[archfront.selectors]\nsummed = mine:Sum\n")
    assert cli("select --keep 1 --selector summed", table).out == "a,b\n1,2\n"
    assert archfront.select(POINTS, keep=1, selector=Remembering(1)).index.tolist() == [2]
    assert archfront.select(POINTS, keep=1, selector=Remembering).index.tolist() == [1]
    assert "only in `compare`" in cli("select --keep 1 --selector pymoo:nsga2", table, status=2).err


@pytest.mark.parametrize(
    ("selector", "message"),
    [
        (lambda *_: [0], "returned 1$"),
        (lambda *_: [0, 0], "a row twice"),
        (lambda *_: [0, -1], "the index -1"),
        (lambda *_: [0, 4], "the index 4"),
        (lambda *_: [0.0, 1.0], r"returned \[0.0, 1.0\]"),
        (lambda *_: [True, False], r"returned \[True"),
        (lambda *_: None, "returned None"),
        (lambda *_: 1 / 0, r"ZeroDivisionError at .*test_own_selectors.py:\d+"),
        (object, "no method select"),
    ],
)
def test_a_broken_selector_is_named_with_its_fault(selector, message):
    with pytest.raises(archfront.InputError, match=message):
        archfront.select(POINTS, keep=2, selector=selector)


def test_a_run_with_a_users_selector_resumes_only_with_trust(cli, mine):
    whole = archfront.search(**SEARCH | {"budget": 36}, selector="mine:lottery")
    archfront.search(**SEARCH, selector="mine:lottery", out="run")
    cli("report run")
    assert "--trust mine:lottery" in cli("resume run --budget 36", status=2).err
    cli("resume run --budget 36 --trust mine:lottery")
    assert read("run/trials.csv").arch.tolist() == whole.trials.arch.tolist()


def test_one_instance_serves_a_search_and_a_copy_each_run_of_a_comparison():
    archfront.resume(archfront.search(**SEARCH, selector=(selector := Remembering())), budget=30)
    assert selector.calls > 3
    result = archfront.compare(**TINY, selectors=[first := Remembering(0), Remembering(1), "nsga2"])
    assert first.calls == 0
    assert result.summary.selector.tolist() == ["Remembering", "Remembering-2", "nsga2"]
    means = result.trials.groupby("selector").f1.mean()
    assert means["Remembering"] < means["Remembering-2"]


def test_a_comparison_ends_in_files_for_a_paper(cli, mine):
    command = "compare --problem wfg4 --counts 2 --population 4 --budget 60 --seeds 2 --no-ablation --out c"
    command += " --selectors mine:Sum,pymoo:nsga2,nsga2"
    assert "too few seeds" in cli(command, "--figures svg").err
    assert "too few seeds" in Path("c/report.html").read_text()
    assert r"mine:Sum & $" in Path("c/summary.tex").read_text()
    assert "<svg" in Path("c/figures/attainment-2.svg").read_text()
    assert len(read("c/pairs.csv")) == 3

    assert "6 of the 6 runs" in cli(command, "--figures none --ref 5,7").err
    assert not list(Path("c").glob("figures/*"))
    runs, trials = read("c/runs.csv").set_index(["selector", "seed"]), read("c/trials.csv")
    for run, own in trials.groupby(["selector", "seed"]):
        assert len(own) == 60
        assert runs.hypervolume[run] == pytest.approx(archfront.hypervolume(own[["f1", "f2"]], ref=[5, 7]))
    assert "--ref needs" in cli(command, "--ref 1,2,3", status=2).err

    saved("mine.py", SOURCE + "# edited\n")
    assert "4 of the 6 runs" in cli(command, "--figures none").err


def test_one_screen_for_every_selector():
    def volumes(screen):
        runs = archfront.compare(**TINY | {"seeds": 1}, selectors="hv,hv-plain", screen=screen, out="c").runs
        return runs.hypervolume.tolist()

    screened, plain = volumes(None)
    assert screened != plain
    assert volumes("none") == [plain, plain]
    assert volumes("gain") == [screened, screened]


def test_outside_objects_follow_the_seeds():
    given = {"ga": NSGA2(pop_size=6), "chance": optuna.samplers.RandomSampler()}
    trials, again = (archfront.compare(**TINY, selectors=given).trials for _ in range(2))
    assert trials.equals(again)
    assert trials.groupby(["selector", "seed"]).size().tolist() == [60] * 4
    assert trials[trials.trial == 1].f1.nunique() == 4
    with pytest.raises(archfront.InputError, match="directions for 3 objectives"):
        archfront.compare(**TINY, selectors=RVEA(np.eye(3)))


def test_a_named_algorithm_is_pymoos_own():
    final = minimize(get_problem("dtlz2", n_var=11, n_obj=2), NSGA2(pop_size=4), ("n_eval", 60), seed=0).pop.get("F")
    runs = archfront.compare(**TINY | {"seeds": 1}, selectors="pymoo:nsga2", ref=3).runs
    assert runs.final_hypervolume[0] == pytest.approx(archfront.hypervolume(final, ref=[3, 3]))


@pytest.mark.parametrize(
    ("library", "code"),
    [
        *((pymoo_algorithms, kind) for kind in pymoo_algorithms.ALGORITHMS.values()),
        (pymoo_algorithms, NSGA2(pop_size=6)),
        (optuna_samplers, optuna.samplers.TPESampler),
    ],
)
@pytest.mark.parametrize(("budget", "spent"), [(17, 17), (40, 24)])
def test_an_outside_algorithm_pays_once_for_each_row_of_a_table(library, code, budget, spent):
    """With a limit, and a row that fails."""

    def values(genes):
        return np.column_stack([np.where(genes.sum(axis=1) == 8, np.nan, genes.sum(axis=1)), -genes[:, 0]])

    free = CategoricalVariation([[1, 3, 5], [0, 1, 2], [0], [0, 1, 2]])
    rows = free.all_points()[3:]
    problem = BenchmarkProblem(
        ["a", "b"], TabularVariation(rows, free), Goal([1, 1], highest=[7, np.inf]), values, "", [(1, 9), (-5, -1)]
    )
    final = library.run(code, archive := problem.archive(budget, 0), 6)
    genes = concatenated(archive.batches).genes
    assert len(genes) == len({*map(tuple, genes)} & {*map(tuple, rows)}) == spent
    assert 0 < len(final) <= 6


def test_a_verdict_names_a_winner_only_if_it_beats_every_other():
    def verdict(seeds, *winners):
        pairs = [
            Pair(*names, 1, 9, 0, 0.01, 0.03, winner) for names, winner in zip(["ab", "ac", "bc"], winners, strict=True)
        ]
        return str(Verdict(4, seeds, ["a", "b", "c"], pairs, "everything evaluated", []))

    assert "by the hypervolume of everything evaluated, the winner is a" in verdict(7, "a", "a", "")
    assert "no clear winner" in verdict(7, "", "a", "") and "It beats c" in verdict(7, "", "a", "")
    assert "from 6 to 7 or more" in verdict(6, "", "", "")


def test_a_verdict_counts_objectives_that_agree_as_one_and_captions_stand_alone():
    options = {"space": "nb201", "selectors": "nsga3,astar", "population": 4, "seeds": 2, "ablation": False}
    # `params` and `macs` rise together. So does `avg_deg`, but it is maximised, and so conflicts with both.
    result = archfront.compare(**options, objectives="avg_deg,macs,params", counts=[2, 3], budget=60)
    of_two, of_three = result.verdict.splitlines()
    assert "really" not in of_two
    assert "The 3 objectives are really 2" in of_three and of_three.endswith(": macs and params.")
    for name in ("summary.tex", "pairs.tex", "figures/captions.tex"):
        captions = [line for line in (result.folder / name).read_text().splitlines() if line.startswith(r"\caption")]
        assert captions and all("60 evaluations on nb201" in each and r"avg\_deg, macs" in each for each in captions)
    assert len(captions) == len(list(result.folder.glob("figures/*.pdf")))


def test_names_stay_text_in_latex():
    table = latex_table(["a&b"], [[Cell(r"[my_%$#{}\input~^")], [Cell(1.5e-7, is_bold=True)]], "100%")
    assert r"{[}my\_\%\$\#\{\}\textbackslash{}input\textasciitilde{}\textasciicircum{} \\" in table
    assert r"a\&b" in table and r"\caption{100\%}" in table and r"$\mathbf{1.500 \times 10^{-7}}$" in table
