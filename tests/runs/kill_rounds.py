"""Break each command that writes, at a seeded moment, and check what it leaves. Run by test_kills.py.

It is a program of its own because every command is a fork, which is quick, and safe only in a process without threads.
"""

import errno
import itertools
import json
import os
import pkgutil
import re
import resource
import shutil
import signal
import sqlite3
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from support import write_images
from timm_support import random_timm_model

import archfront
from archfront.cli.main import main
from archfront.spaces.nb201 import Nb201
from archfront.spaces.ofa import Ofa
from archfront.store.run import StoredRun

SEARCH = (
    "search --space nb201 --resolution 8 --objectives macs,params,latency,graph_score --max params=250k --budget 12 "
    "--population 6 --winners 2 --device-profile ../board.json --out run"
)
CUT_SEARCH = (
    "search --space timm:test_efficientnet --weights ../tiny.pth --resolution 64,96 --objectives top1,macs --budget 4 "
    "--winners 2 --out run"
)
TRAINING = "--data ../colours --epochs"
FORMATS = ("onnx", "onnx --precision int8", "torch", "litert --precision int8", "openvino", "ncnn", "coreml")
COMMANDS = [
    ("empty", f"{SEARCH} {TRAINING} 1"),
    ("empty", f"{CUT_SEARCH} {TRAINING} 1"),
    ("trained", "resume run --budget 40"),
    ("trained", "report run"),
    ("untrained", f"train run {TRAINING} 2"),
    ("trained", "train run --epochs 2"),
    ("trained", "evaluate run --epochs 2"),
    ("trained", "export run --format onnx,safetensors --out shipped"),
    *(("exported", f"export run --format {format} --out shipped") for format in FORMATS),
    ("subnet", "export run --format ofa --untrained --out shipped"),
    ("untrained", "verify run --timings ../winners.csv"),
    ("untrained", "verify run --kit kit"),
    ("empty", "profile --timings ../cells.csv --resolution 8"),
    ("empty", "fit ../subnets.csv"),
    ("empty", "compare --problem dtlz2 --counts 3 --selectors nsga2 --seeds 2 --population 4 --no-ablation --out out"),
    ("empty", "validate ../cells.csv --objectives params --column accuracy --out out"),
    ("empty", "graph ../cell.txt --resolution 8 --surrogate 2,1,1 --out ."),
]
FAULTS = ("kill", "kill", "kill by the clock", "full disk", "one failed call", "Ctrl-C")
CRASHED = 70
CLOCKED = re.compile("seconds|joules|peak_mb|this_machine|spread|measured_hypervolume|verdict")


def launch(command, fault=None, moment=-1):
    """Fork it in ./work. Returns its exit status, and how many of its steps changed the disk."""
    reader, writer = os.pipe()
    if not (child := os.fork()):
        _be_the_command(command, fault, moment, writer)
    os.close(writer)
    if fault == "kill by the clock":
        time.sleep(moment)
        os.kill(child, signal.SIGKILL)
    with os.fdopen(reader, "rb") as pipe:
        steps = len(pipe.read())
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), steps


def _be_the_command(command, fault, moment, pipe):
    steps, connect, status = itertools.count(), sqlite3.connect, CRASHED

    def step(*, can_raise):
        os.write(pipe, b".")
        if next(steps) != moment:
            return
        if fault == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        elif fault == "Ctrl-C" and can_raise:
            signal.raise_signal(signal.SIGINT)
        elif fault == "one failed call" and can_raise:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        else:
            resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    def audit(event, arguments):
        is_writing = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
        if is_writing or event in ("os.rename", "os.remove", "os.rmdir"):
            step(can_raise=True)

    def traced(*arguments, **options):
        database = connect(*arguments, **options)
        database.set_trace_callback(lambda statement: statement == "COMMIT" and step(can_raise=False))
        return database

    try:
        os.chdir("work")
        sys.stdout = sys.stderr = Path(os.devnull).open("w")  # noqa: SIM115
        sys.argv, sqlite3.connect = ["archfront", *command.split()], traced
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(audit)
        main()
    except SystemExit as ending:
        status = ending.code or 0
    except BaseException:
        traceback.print_exc(file=sys.__stderr__)
    finally:
        os._exit(status)


def without_clocks(content):
    if isinstance(content, dict):
        return {key: without_clocks(value) for key, value in content.items() if not CLOCKED.search(key)}
    return content


def comparable(path):
    if path.suffix == ".pt2" or ".mlpackage" in str(path):
        # Each holds an id that is drawn at random.
        return path.stat().st_size
    if path.name == "baselines.csv":
        return pd.read_csv(path).drop(columns="latency_measured").to_dict("list")
    if path.suffix == ".json":
        return without_clocks(json.loads(path.read_text()))
    if path.suffix == ".csv":
        return without_clocks(pd.read_csv(path, dtype=str, keep_default_na=False).to_dict("list"))
    return path.read_bytes().rstrip()[-20:] if path.suffix == ".html" else path.read_bytes()


def state():
    """The files that a user sees, and what the store says of the winners. A copy is read, so nothing is mended."""
    shutil.rmtree("copy", ignore_errors=True)
    shutil.copytree("work", "copy")
    seen = {
        str(path.relative_to("copy")): comparable(path)
        for path in Path("copy").rglob("*")
        if path.is_file() and not re.search(r"/\.|\.sqlite|settings\.toml|/checkpoints/", str(path))
    }
    if Path("copy/run/run.sqlite").exists() and (run := StoredRun(Path("copy/run"))).results.winners:
        weights = {arch: run.weights_file(arch).read_bytes() for arch in run.results.trained}
        seen["store"] = run.results.winners, run.results.trained, run.results.timed, weights
    return seen


def differences(one, other):
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return f"{one!s:.200} != {other!s:.200}"
    return {key: differences(one.get(key), other.get(key)) for key in one | other if one.get(key) != other.get(key)}


def leftovers():
    return [path for path in Path("work").rglob("*") if re.search(r"\.partial|-journal|\.change-", path.name)]


def begin_with(start):
    shutil.rmtree("work", ignore_errors=True)
    shutil.copytree(start, "work")


def prepare():
    for module in pkgutil.walk_packages(archfront.__path__, "archfront."):
        # Other runtimes are extras, and their libraries are not all safe to fork.
        if not re.search(r"__main__|\.(litert|micro|openvino|ncnn|coreml|core_ml)", module.name):
            import_module(module.name)
    torch.optim.AdamW([torch.zeros(1)]).step()  # Its first use loads much of torch.
    # Measuring memory would start a Python for each network.
    import_module("archfront.winners.builder").peak_resident_bytes = lambda _file: 1
    write_images(Path("colours"), ["red", "green", "blue"], 10, size=8)
    torch.save(random_timm_model("test_efficientnet").state_dict(), "tiny.pth")
    rng = np.random.default_rng(0)
    for name, space in (("cells.csv", Nb201()), ("subnets.csv", Ofa())):
        known = archfront.score(space.texts(space.sample(30, rng)), objectives="macs")
        known.assign(accuracy=3 * np.log(known.macs), latency=1 + known.macs / 1e7).to_csv(name, index=False)
    Path("cell.txt").write_text(pd.read_csv("cells.csv").arch[0])
    Path("empty").mkdir()
    for name, start, commands in (
        ("board", "empty", ["profile --timings ../cells.csv --resolution 8 --out ../board.json"]),
        ("untrained", "empty", [SEARCH]),
        ("trained", "empty", [f"{SEARCH} {TRAINING} 1"]),
        ("exported", "trained", ["export run --format onnx,safetensors --out shipped"]),
        ("subnet", "empty", ["search --objectives macs --resolution 128 --classes 2 --budget 2 --winners 1 --out run"]),
    ):
        begin_with(start)
        for command in commands:
            assert launch(command)[0] == 0, command
        shutil.copytree("work", name)
    pd.read_csv("untrained/run/winners.csv")[["arch"]].assign(latency=2.5).to_csv("winners.csv")


def unbroken(start, command):
    begin_with(start)
    before, began = state(), time.monotonic()
    status, steps = launch(command)
    assert status == 0, command
    seconds, states = time.monotonic() - began, [before, state()]
    if command.startswith("evaluate"):
        # It stores each winner when that is done.
        begin_with(start)
        assert launch(f"{command} --winner 1")[0] == 0
        states.insert(1, state())
    return steps, seconds, states


def play(start, command, known, rng):
    steps, seconds, states = known
    before, after = states[0], states[-1]
    fault = rng.choice(FAULTS)
    moment = seconds * rng.random() if fault == "kill by the clock" else rng.integers(steps)
    print(f"{command}: {fault} at {moment:.3g}", end="", flush=True)
    begin_with(start)
    status, _ = launch(command, fault, moment)
    print(f", exit {status}", flush=True)
    assert status in (0, 1, 130, -signal.SIGKILL)

    left = state()
    assert any(left.items() <= whole.items() for whole in states), differences(left, after)
    assert "store" in left or "store" not in before
    if "--out shipped" in command and start != "exported":
        assert left in (before, after), "half a folder"
    has_ended = left == after and (status == 0 or fault == "kill by the clock") and not leftovers()
    has_run = Path("work/run/run.sqlite").exists()
    if has_ended and (not has_run or not StoredRun(Path("work/run")).results.unreported_training):
        return
    if "store" in left and "--out" not in command and "--kit" not in command and rng.random() < 0.3:
        assert launch("report run")[0] == 0
        assert not leftovers()
    status, _ = launch("resume run" if command.startswith("search") and has_run else command)
    # A command that will not overwrite its results refuses, if they were all there.
    assert status == 0 or (status == 2 and left == after)
    assert not leftovers(), leftovers()
    assert not list(Path("work").glob("run/checkpoints/*"))
    now = state()
    assert now == after, differences(now, after)


if __name__ == "__main__":
    seed, rounds = map(int, sys.argv[1:])
    prepare()
    order, known = np.random.default_rng(seed).permutation(len(COMMANDS)), {}
    for number in range(rounds):
        case = COMMANDS[order[number % len(order)]]
        if case not in known:
            known[case] = unbroken(*case)
        play(*case, known[case], np.random.default_rng([seed, number]))
