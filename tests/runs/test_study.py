"""Ask and tell."""

import pickle
import signal
import subprocess
import sys
import time
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from support import CELL, QUICK, contents, read, uniform_subnet

import archfront
from archfront import InputError, Result, Study
from archfront.spaces.catalogue import SPACES

OWN = {"space": "nb201", "objectives": ["error", "macs"], "population": 6}


def error_of(arch):
    return 30 - 3 * arch.count("3x3~") + arch.count("none") + zlib.crc32(arch.encode()) % 100 / 100


def test_results_come_back_in_any_order_through_any_object(cli):
    archs = Study("run", **OWN).ask(10)
    assert len(set(archs)) == 10
    assert len(Result("run").trials) == len(Result("run").front) == Result("run").summary["hypervolume"] == 0
    for command in ("report", "resume"):
        assert "told nothing yet (10 pending)" in cli(f"{command} run", status=2).err
    for arch in archs[:2:-1]:
        Study("run").tell(arch, {"error": error_of(arch)})
    study = pickle.loads(pickle.dumps(Study("run", **OWN)))
    assert study.pending == archs[:3]
    assert not set(study.ask(8)) & set(archs)
    trials = Result("run").trials
    assert trials.arch.tolist() == archs[:2:-1]
    assert trials.error.tolist() == list(map(error_of, trials.arch))
    assert trials.macs.tolist() == archfront.score(trials.arch, objectives="macs").macs.tolist()
    assert Result("run").summary["hypervolume_scale"]["error"] == (trials.error.min(), trials.error.max())
    cli("report run")
    assert read("run/trials.csv").arch.tolist() == trials.arch.tolist()


def test_a_study_asks_what_a_search_would_evaluate():
    def depth(module):
        return len(list(module.modules()))

    options = {"space": "nb201", "population": 6, "budget": 18, "range": {"depth": (0, 500)}, "winners": 0}
    searched = archfront.search(objectives=[depth, "macs"], out="search", **options)
    study, depths = Study("study", objectives="depth,macs", **options), searched.trials.set_index("arch").depth
    while archs := study.ask():
        study.tell(archs[0], depths[archs[0]])
    assert Result("study").trials.equals(searched.trials)
    assert Result("study").hypervolume == searched.hypervolume
    assert len(Study("study", budget=20).ask(5)) == 2


def test_a_told_objective_has_its_declared_direction_and_picks_the_winners(capsys):
    study = Study("run", space="nb201", objectives="avg_deg,accuracy", maximize="accuracy", max={"energy": 2.5})
    for place, arch in enumerate(study.ask(4)):
        study.tell(arch, {"accuracy": np.float32(place), "energy": place})
    assert Result("run").front.accuracy.max() == 2
    assert Result("run").summary["winners_by"] == "accuracy"
    assert "being minimised" not in capsys.readouterr().err
    Study("other", space="nb201", objectives="accuracy,top1")
    assert capsys.readouterr().err.count("being minimised") == 1


def test_failures_are_kept_and_only_they_can_be_replaced():
    study = Study("run", **OWN)
    first, second, third, fourth = study.ask(4)
    study.tell(first, {"error": float("nan")})
    study.tell(second, failed=MemoryError("no\nroom"))
    study.tell(third, None)
    for _ in range(2):
        study.tell(fourth, {"error": 7.1})
    reasons = ["error was told as nan", "raised MemoryError: no room", "it was told as a failure", ""]
    assert Result("run").trials.error_.tolist() == reasons
    assert Result("run").front.arch.tolist() == [fourth]
    for again in ({"error": 7.2}, None):
        with pytest.raises(InputError, match=r"already told \{'error': 7.1\}"):
            study.tell(fourth, again)
    study.tell(first, 5)
    study.tell("(2, 1, 0, 3, 4, 2)", 6)
    assert Result("run").trials.error.fillna(0).tolist() == [5, 0, 0, 7.1, 6]
    assert Result("run").trials.arch[4] == CELL
    assert not study.pending


def test_bad_input_is_named_and_loses_nothing(cli):
    study = Study("run", **OWN)
    (arch,) = study.ask()
    cli(QUICK, "--out search")
    before = contents(".")
    for call, cause in [
        (lambda: study.tell("junk", 1), "'junk' is neither"),
        (lambda: study.tell([arch], 1), "one architecture"),
        (lambda: study.tell(arch, {}), "no value is given for error"),
        (lambda: study.tell(arch, {"eror": 1}), "unknown objective 'eror'"),
        (lambda: study.tell(arch, {"error": "low"}), "not a number"),
        (lambda: study.tell(arch, {"error": 1, "macs": 1}), "computes macs itself"),
        (lambda: study.ask(-1), "whole number"),
        (lambda: Study("run", space="darts"), "has space='nb201', not 'darts'"),
        (lambda: Study("run", maximize="error"), "has maximize="),
        (lambda: Study("run", seeed=1), "unknown setting 'seeed'"),
        (lambda: Study("search"), "holds a search"),
        (lambda: Study("new"), "give its objectives"),
        (lambda: Study("new", **OWN, max="macs=1"), "nearest miss"),
        (lambda: archfront.search(settings="run/settings.toml"), "settings of a study"),
    ]:
        with pytest.raises(InputError, match=cause):
            call()
    assert contents(".") == before


def test_only_what_meets_the_limits_is_handed_out_until_none_is_left():
    study = Study("run", space="nb201", objectives="error,macs", max="params=74k", population=100)
    archs = study.ask(1000)
    assert len(set(archs)) == len(archs) == 3**6
    assert not any("conv" in arch for arch in archs)
    assert study.ask() == []


def test_a_size_that_is_not_searched_is_refused():
    with pytest.raises(InputError, match="outside the study"):
        Study("run", objectives="error,macs", resolution=224).tell(uniform_subnet(r=160), 1)


def test_threads_that_share_a_folder_share_no_architecture():
    def work(_):
        study = Study("run", **OWN, screen="none")
        for _ in range(3):
            (arch,) = study.ask()
            study.tell(arch, error_of(arch))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))
    assert len(Result("run").trials) == 9


def test_a_study_starts_from_a_table_and_asks_first_for_what_that_lacks():
    first, second, third = Study("draw", **OWN).ask(3)
    study = Study("run", **OWN, start_from=pd.DataFrame({"arch": [first, second, third], "error": [1, 2, None]}))
    assert Result("run").trials.error.tolist() == [1, 2]
    assert study.ask() == [third]
    assert not {first, second, third} & set(study.ask(20))


def test_your_own_space_and_selector_must_be_given_again():
    class Narrow(SPACES["nb201"]):
        choices = ([2, 3],) * 6

    class Last:
        def select(self, objectives, keep):
            return list(range(len(objectives)))[-keep:]

    own = {"space": Narrow, "selector": Last()}
    study = Study("run", objectives="error,macs", population=2, screen="none", **own)
    for arch in study.ask(3):
        study.tell(arch, 1)
    with pytest.raises(InputError, match="trust="):
        Study("run").ask()
    archs = Study("run", **own).ask(2) + Study("run", trust=own.values()).ask(100)
    assert len(set(archs)) == 2**6 - 3


WORKER = """
import sys, archfront
study = archfront.Study("run", space="nb201", objectives=["error", "macs"], screen="none", winners=1)
while True:
    for arch in study.ask(2):
        print("asked", arch, flush=True)
        study.tell(arch, {"error": arch.count("none")})
        print("told", arch, flush=True)
"""


@pytest.mark.slow
def test_workers_that_are_killed_at_any_moment_lose_nothing(cli):
    said, rng = [], np.random.default_rng(0)
    for _ in range(4):
        workers = [
            subprocess.Popen([sys.executable, "-c", WORKER], stdout=subprocess.PIPE, text=True) for _ in range(3)
        ]
        said += [worker.stdout.readline() for worker in workers]
        for worker in workers:
            time.sleep(rng.uniform(0, 0.2))
            worker.kill()
            said += worker.stdout.readlines()
            worker.stdout.close()
            assert worker.wait() == -signal.SIGKILL
    asked, told = ([line.split()[1] for line in said if line.startswith(word)] for word in ("asked", "told"))
    study, stored = Study("run"), set(Result("run").trials.arch)
    assert len(set(asked)) == len(asked)
    assert set(told) <= stored
    assert set(asked) <= stored | set(study.pending)
    assert study.pending and not stored & set(study.pending)
    for arch in study.pending:
        study.tell(arch, arch.count("none"))
    trials = Result("run").trials
    assert cli("resume run").table.error[0] == trials.error.min()
    assert Result("run").summary["finished"] and Result("run").trials.equals(trials)
