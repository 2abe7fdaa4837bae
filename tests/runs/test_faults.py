import json
import resource
import shutil
import signal
import sqlite3
import subprocess
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from support import COMMAND, QUICK, SAMPLES, contents, process, read, saved

from archfront.common.cache import cache_folder
from archfront.evolution.selectors.catalogue import SELECTORS
from archfront.nasgraph.expected import expected_graph
from archfront.store.database import sole_writer

LONG = "search --objectives top1_pred,macs,params --max macs=250M --population 20 --winners 0"


def stored_trials(folder):
    if not Path(folder, "run.sqlite").exists():
        return -1
    with closing(sqlite3.connect(Path(folder, "run.sqlite"), timeout=30)) as database:
        return database.execute("SELECT count(*) FROM trials").fetchone()[0]


def started(arguments, folder, trials):
    """A search in a process of its own, once it has stored so many trials."""
    child = subprocess.Popen(
        [*COMMAND, *arguments.split(), "--out", folder],
        stderr=subprocess.PIPE,
        text=True,
        # Tests started in a shell's background ignore Ctrl-C, and their children would too.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while stored_trials(folder) < trials and child.poll() is None:
        time.sleep(0.002)
    return child


@pytest.mark.slow
@pytest.mark.parametrize("moment", range(20))
def test_a_killed_search_resumes_byte_for_byte(cli, moment):
    rng, selector = np.random.default_rng(moment), list(SELECTORS)[moment % len(SELECTORS)]
    arguments = f"{LONG} --budget 1510 --selector {selector}"
    # The first is killed before it has planned, and the second while it writes its files.
    child = started(arguments, "killed", [0, 1510, *rng.integers(1, 1000, 18)][moment])
    time.sleep(rng.random() / 100)
    child.kill()
    child.communicate()
    assert child.returncode == -signal.SIGKILL
    cli("resume killed")
    cli(arguments, "--out whole")
    for name in ("trials.csv", "front.csv"):
        assert Path("killed", name).read_bytes() == Path("whole", name).read_bytes()


@pytest.mark.parametrize("selector", SELECTORS)
def test_extending_a_run_equals_asking_for_more_at_first(cli, selector):
    cli(LONG, f"--selector {selector} --budget 130 --out extended")
    cli("resume extended --budget 205")
    cli(LONG, f"--selector {selector} --budget 205 --out whole")
    assert Path("extended/trials.csv").read_bytes() == Path("whole/trials.csv").read_bytes()


def test_resuming_a_finished_run_changes_nothing(cli):
    cli(QUICK, "--out run")
    before = contents("run")
    assert "already finished" in cli("resume run").err
    assert "already evaluated 200" in cli("resume run --budget 100", status=2).err
    assert contents("run") == before
    assert "holds no run" in cli("resume nowhere", status=2).err
    assert not Path("nowhere").exists()


def test_ctrl_c_prints_the_command_to_resume_and_a_second_writer_is_refused(cli):
    child = started(f"{LONG} --budget 1000000", "my run", 40)
    assert "another archfront is writing" in cli("resume", ["my run"], status=2).err
    child.send_signal(signal.SIGINT)
    try:
        message = child.communicate(timeout=60)[1]
    finally:
        child.kill()
    assert child.returncode == 130
    assert "archfront resume 'my run'" in message
    assert "Traceback" not in message
    cli("report", ["my run"])
    assert not json.loads(Path("my run/summary.json").read_text())["finished"]


def test_a_report_waits_for_no_writer(cli):
    cli(QUICK, "--out run")
    with sole_writer(Path("run")):
        assert process("report run").returncode == 2


@pytest.mark.parametrize(("limit", "file"), [(100_000, "run.sqlite"), (2_000_000, "report.html")])
@pytest.mark.slow
def test_a_full_disk_loses_nothing(cli, limit, file):
    cli(LONG, "--budget 1000 --out whole")
    finished = process(
        f"{LONG} --budget 1000 --out full", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    )
    assert finished.returncode == 1
    assert file in finished.stderr.splitlines()[-1]
    assert "Traceback" not in finished.stderr
    assert stored_trials("full") > 0
    assert not [path for path in Path("full").iterdir() if "report" in path.name]
    cli("resume full")
    assert Path("full/trials.csv").read_bytes() == Path("whole/trials.csv").read_bytes()


@pytest.mark.slow
def test_limits_are_enforced_under_a_cap_on_memory():
    with Path("huge.csv").open("wb") as file:
        file.truncate(2**36)
    for arguments in ("score huge.csv", "search --population 999999999", "select huge.csv --keep 2"):
        finished = process(arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30)))
        assert finished.returncode == 2, finished.stderr


def test_a_torn_cache_is_made_again(cli, monkeypatch, tmp_path):
    monkeypatch.setenv("ARCHFRONT_CACHE", str(tmp_path / "cache"))
    # The odds at the usual threshold are shipped, and so never cached.
    arguments = f"{QUICK} --threshold 0.123 --surrogate 4,1,1 --resolution 8"
    cli(arguments, "--out before")
    (file,) = cache_folder().glob("edge-odds*.json")
    file.write_bytes(file.read_bytes()[:50])
    expected_graph.cache_clear()
    finished = cli(arguments, "--out after")
    assert "is damaged" in finished.err
    assert Path("after/trials.csv").read_bytes() == Path("before/trials.csv").read_bytes()


def test_a_torn_store_and_a_torn_profile_are_named(cli):
    cli(QUICK, "--out run")
    Path("run/run.sqlite").write_bytes(Path("run/run.sqlite").read_bytes()[:5000])
    assert "is damaged" in cli("report run", status=2).err
    assert "p.json is damaged" in cli("search --device-profile", saved("p.json", '{"version": 1, "dev'), status=2).err


@pytest.mark.slow
def test_two_searches_share_an_empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ARCHFRONT_CACHE", str(tmp_path / "cache"))
    arguments = "search --space nb201 --resolution 8 --budget 200 --winners 0"
    children = [subprocess.Popen([*COMMAND, *arguments.split()], stderr=subprocess.PIPE, text=True) for _ in range(2)]
    said = "".join(child.communicate()[1] for child in children)
    assert [child.returncode for child in children] == [0, 0], said
    calibrations = said.count("Timing this machine")
    assert calibrations == 1 or "too noisy" in said
    assert len({path.read_bytes() for path in Path("results").glob("*/trials.csv")}) == calibrations
    assert len(list(Path("results").iterdir())) == 2


FLAKY = """
def flaky(network):
    count = len(list(network.parameters()))
    if count % 4 == 0:
        raise ValueError("no good")
    return float("nan") if count % 4 == 1 else count

def broken(network):
    raise SystemExit("no licence")
"""


def test_an_objective_that_draws_random_inputs_repeats_exactly(cli):
    saved("noisy.py", "import torch\ndef output(network): return network(torch.randn(1, 3, 8, 8)).sum().item()")
    arguments = "search --space nb201 --resolution 8 --objectives macs,noisy:output --population 4 --winners 0"
    cli(arguments, "--budget 8 --out first")
    cli(arguments, "--budget 8 --out second")
    assert read("first/trials.csv")["noisy:output"].nunique() > 1
    assert Path("first/trials.csv").read_bytes() == Path("second/trials.csv").read_bytes()


def test_a_failing_objective_fails_only_its_trial(cli):
    saved("failing.py", FLAKY)
    finished = cli("search --space nb201 --objectives macs,failing:flaky --budget 40 --winners 0 --out run")
    trials, summary = read("run/trials.csv"), json.loads(Path("run/summary.json").read_text())
    assert set(trials.error.dropna()) == {"failing:flaky raised ValueError: no good", "failing:flaky gave nan"}
    assert summary["failed"] == trials["failing:flaky"].isna().sum() == trials.error.notna().sum() < 40
    assert read("run/front.csv").notna().all(axis=None)
    assert "trials failed" in finished.err


def test_a_run_in_which_all_fail_stops_early(cli):
    saved("failing.py", FLAKY)
    assert "no licence" in cli("search --space nb201 --objectives failing:broken --budget 5000 --out run", status=2).err
    assert len(read("run/trials.csv")) == 16


@pytest.mark.slow
def test_someone_elses_run_runs_no_code_unless_it_is_trusted():
    saved("theirs.py", "open('ran', 'w').close()\ndef one(network): return 1")
    assert process("search --space nb201 --objectives macs,theirs:one --budget 3 --winners 0 --out run").returncode == 0
    Path("ran").unlink()
    assert process("report run").returncode == 0
    refused = process("resume run --budget 4")
    assert (refused.returncode, "--trust theirs:one" in refused.stderr) == (2, True)
    assert not Path("ran").exists()
    assert process("resume run --budget 4 --trust theirs:one").returncode == 0


def test_code_cannot_hide_in_a_runs_profiles(cli):
    shutil.copytree(SAMPLES / "run-1", "run")
    saved("hidden.py", "open('ran', 'w').close()")
    with closing(sqlite3.connect("run/run.sqlite")) as database, database:
        database.execute(
            """UPDATE documents SET content = replace(content, '{"latency":{"v', '{"hidden:f+macs":{"v')"""
        )
    assert "no device profile for latency" in cli("resume run --budget 20", status=2).err
    assert not Path("ran").exists()
