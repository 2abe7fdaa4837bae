"""What the benchmarks share. Each prints its figures beside its targets, and exits 1 if it misses one."""

import argparse
import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from archfront.spaces.ofa import Ofa

DATA = Path(os.environ.get("ARCHFRONT_DATA", "../shared/data")).absolute()
CHECKOUT = Path(__file__).absolute().parent.parent

# A process inherits its parent's peak memory, so a small one stands between the benchmark and the command.
LAUNCHER = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"""

_missed: list[str] = []


class Finished(NamedTuple):
    seconds: float
    gigabytes: float
    output: str


def archfront(*arguments: object, tree: Path = CHECKOUT, **environment: str) -> Finished:
    """Run a command of the source in `tree`. It can import the benchmarks, as plugins."""
    path = os.pathsep.join([str(tree), str(CHECKOUT / "benchmarks")])
    return measured(sys.executable, "-P", "-m", "archfront", *arguments, PYTHONPATH=path, **environment)


def measured(*arguments: object, **environment: str) -> Finished:
    """Run a process of its own, and measure all of it."""
    began = time.perf_counter()
    command = [sys.executable, "-c", LAUNCHER, *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    if process.returncode:
        sys.exit(process.stderr)
    return Finished(time.perf_counter() - began, int(process.stderr.split()[-1]) * 1024 / 1e9, process.stdout)


def seconds_of(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def data_file(name: str) -> Path:
    if not (DATA / name).exists():
        sys.exit(f"This benchmark needs {name} under $ARCHFRONT_DATA, which is {DATA}")
    return DATA / name


def measured_subnets() -> pd.DataFrame:
    """The distinct OFA subnets that were measured at 224 px."""
    rows = pd.concat(map(pd.read_csv, sorted(data_file("ofa").glob("mbnv3w10_*.csv"))))
    archs = [Ofa().spell(Ofa().parse(text)) for text in rows["Sub-network"]]
    named = pd.DataFrame({"arch": archs, "macs": rows["MACs"], "top1": rows["Top-1 Acc (%)"]})
    return named.groupby("arch", as_index=False).mean()


@contextmanager
def photo_set(name: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder, tarfile.open(data_file(f"{name}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
        yield Path(folder, name)


@contextmanager
def source_of(commit: str) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        content = subprocess.check_output(["git", "-C", CHECKOUT, "archive", commit])
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            archive.extractall(folder, filter="data")
        yield Path(folder)


def run_parts(parts: Mapping[str, Callable[[Path], None]], description: str | None) -> None:
    """Run those named on the command line, or else all, each with an empty folder."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(parts))
    names = parser.parse_args().parts or list(parts)
    if unknown := set(names) - parts.keys():
        parser.error(f"there is no part {min(unknown)}; choose from {', '.join(parts)}")
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
    finish()


def check(label: str, value: float, at_least: float | None = None, at_most: float | None = None) -> None:
    is_met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
    target = f"≥ {at_least:g}" if at_least is not None else f"≤ {at_most:g}"
    print(f"{label}: {value:.4g} (target {target}){'' if is_met else '  MISSED'}", flush=True)
    _missed.extend([label] * (not is_met))


def finish() -> None:
    sys.exit(f"Missed: {'; '.join(_missed)}" if _missed else 0)
