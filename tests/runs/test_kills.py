"""Commands are killed, or find the disk full. ARCHFRONT_KILL_ROUNDS and ARCHFRONT_KILL_SEED vary the long test."""

import errno
import fcntl
import os
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path
from threading import Timer

import pytest
from support import QUICK, ROOT, contents, saved

from archfront import InputError
from archfront.common import cache
from archfront.common.files import write_file
from archfront.common.staging import Staging, clear_leftovers, scratch_for, together
from archfront.store.database import sole_writer


@pytest.mark.slow
def test_every_command_that_writes_is_broken_and_repeated():
    seed, rounds = os.environ.get("ARCHFRONT_KILL_SEED", "0"), os.environ.get("ARCHFRONT_KILL_ROUNDS", "23")
    paths = os.pathsep.join([str(ROOT), str(ROOT / "tests")])
    environment = os.environ | {"PYTHONPATH": paths, "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
    script = Path(__file__).with_name("kill_rounds.py")
    assert subprocess.run([sys.executable, script, seed, rounds], env=environment).returncode == 0


def was_killed(action):
    """Run it in a fork, where it may call `die`."""
    if not (child := os.fork()):
        try:
            action()
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1])


def die():
    os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.slow
def test_files_change_together_at_whichever_step_a_kill_comes():
    for moment in count():
        folder = Path(f"out-{moment}")
        for name in ("model", "card.json", "outdated"):
            write_file(folder / name, "old")
        before, after = contents(folder), {folder / name: b"new" for name in ("model", "card.json", "added")}

        def change(folder=folder, moment=moment):
            steps = count()
            sys.addaudithook(lambda event, _: event.startswith("os.r") and next(steps) == moment and die())
            with together(folder, outdated=["outdated"]) as staged:
                for name in ("model", "card.json", "added"):
                    write_file(staged / name, "new")

        if not was_killed(change):
            break
        seen = {path: content for path, content in contents(folder).items() if path.parent == folder}
        assert seen in (before, after) or (folder / "card.json" not in seen and len(set(seen.values())) <= 1)
        clear_leftovers(folder)
        assert contents(folder) in (before, after)
    assert moment > 10
    assert contents(folder) == after


def test_a_package_that_is_taken_back_leaves_no_empty_folders():
    write_file(Path("shipped/card.json"), "old")
    staging = Staging(Path("shipped"), Path("scratch"))
    write_file(staging.new / "model.mlpackage/Data/weights.bin", "new")
    staging.withdraw()
    staging.install()
    staging.undo()
    assert list(Path("shipped").iterdir()) == [Path("shipped/card.json")]


def test_only_what_a_dead_command_was_writing_is_cleared():
    assert was_killed(lambda: (scratch_for(Path("dead.csv")).touch(), die()))
    saved(".earlier.csv.0123abcd.partial", "")
    kept = {saved(scratch_for(Path("living.csv")), ""), saved(".notes.partial", ""), Path("next.csv")}
    write_file(Path("next.csv"), "")
    assert set(Path().iterdir()) == kept


def test_the_next_command_clears_a_run(cli):
    cli(QUICK, "--out run")
    before = contents("run")
    saved("run/run.sqlite-journal", "")
    write_file(Path("run/winners/.winner-1.onnx.0123abcd.partial"), "")
    cli("resume run")
    assert contents("run") == before


@pytest.mark.filterwarnings("ignore:.*flock")
def test_without_flock_a_dead_writers_lock_is_broken_and_a_living_ones_is_not(monkeypatch):
    def unsupported(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    def die_writing():
        with sole_writer(Path("my run")):
            die()

    monkeypatch.setattr(fcntl, "flock", unsupported)
    assert was_killed(die_writing)
    assert Path("my run/.lock").exists()
    with sole_writer(Path("my run")), pytest.raises(InputError, match=r"rm 'my run/\.lock'"):
        sole_writer(Path("my run")).__enter__()


def test_a_long_wait_for_the_cache_names_the_lock(monkeypatch, capsys):
    monkeypatch.setattr(cache, "SILENT_WAIT_SECONDS", 0)
    other = (cache.cache_folder() / "busy.lock").open("w")
    fcntl.flock(other, fcntl.LOCK_EX)
    Timer(0.1, other.close).start()
    with cache.cache_lock("busy"):
        assert "busy.lock" in capsys.readouterr().err


@pytest.mark.parametrize("reaction", ["raise", "raise ImportError('interrupted')"])
def test_ctrl_c_while_the_libraries_load_shows_no_traceback(reaction):
    saved("typer.py", f"import signal\ntry: signal.raise_signal(signal.SIGINT)\nexcept KeyboardInterrupt: {reaction}")
    script = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    script += "from archfront.cli.main import main; main()"
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (finished.returncode, finished.stderr) == (130, "")
