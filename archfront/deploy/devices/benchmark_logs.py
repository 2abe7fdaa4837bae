"""Read the logs of the runtimes' own benchmarks: `benchmark_model`, `benchncnn` and `onnxruntime_perf_test`."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from archfront.common.errors import InputError
from archfront.common.files import MAX_TEXT_BYTES
from archfront.common.messages import log
from archfront.deploy.devices.kit import TIMINGS, stated_in
from archfront.tables.reader import read_table
from archfront.tables.writer import Columns

LOG_SUFFIXES = (".log", ".txt", ".out")

_NUMBER = r"(\d+(?:\.\d*)?(?:e[-+]?\d+)?)"
# For each benchmark: its runtime, the line that gives the mean time, and the milliseconds in that time's unit.
_RESULTS = [
    ("litert", re.compile(rf"nference timings in us:.*\b(?:Inference \(avg\)|Inference|no stats): {_NUMBER}"), 1e-3),
    ("litert", re.compile(rf"\bInference \(avg\): +{_NUMBER} ms"), 1),
    ("ncnn", re.compile(rf"\bmin = *[\d.]+ +max = *[\d.]+ +avg = *{_NUMBER}"), 1),
    ("onnxruntime", re.compile(rf"Average inference time cost(?: total)?: *{_NUMBER} ms"), 1),
]
_NETWORK = re.compile(r"(?<![\w-])network-\d+(?!\d)")
_THREADS = re.compile(r"(?:Num threads: *\[|num_threads = |intra_op_num_threads to )([1-9]\d*)")

_NCNN_GPU, _NCNN_CORES = re.compile(r"gpu_device = (-?\d+)"), re.compile(r"powersave = (\d)")
_CORES = {"1": " (little cores)", "2": " (big cores)"}
_DEFAULT_PROVIDERS = {"litert": "CPU"}
_DELEGATE = re.compile(r"Explicitly applied (?!XNNPACK)(\w+) delegate, and the model graph will be")


class LoggedTiming(NamedTuple):
    """One result in a log."""

    network: str
    milliseconds: float
    runtime: str
    threads: int | None
    provider: str
    """The processor, or empty if the log does not say."""


def log_files(path: Path) -> list[Path]:
    """Return `path`, or the files in that folder, keeping only those that hold a benchmark's results."""
    files = sorted(file for file in path.iterdir() if file.suffix in LOG_SUFFIXES) if path.is_dir() else [path]
    return [file for file in files if file.is_file() and _has_results(_text(file))]


def _has_results(text: str) -> bool:
    return any(pattern.search(text) for _, pattern, _ in _RESULTS)


def _text(file: Path) -> str:
    """Read a log as ASCII. Dropping zero bytes also decodes the UTF-16 that PowerShell's redirection writes."""
    with file.open("rb") as stream:
        return stream.read(MAX_TEXT_BYTES).replace(b"\0", b"").decode("ascii", errors="replace")


def logged_timings(files: Sequence[Path], kit: Path | None) -> Columns:
    """Return the logs' results as a filled-in timings table. The kit says which architecture each file is."""
    table = read_table((kit or _kit_beside(files[0])) / TIMINGS)
    column = {name: [row[table.column(name)] for row in table.rows] for name in ("file", "arch")}
    archs = {Path(file).stem: arch for file, arch in zip(column["file"], column["arch"], strict=True)}
    results = [result for file in files for result in _results(file)]
    if unknown := [result.network for result in results if result.network not in archs]:
        raise InputError(f"{files[0]} times {unknown[0]}, which is not in the kit {table.path.parent}")
    if untimed := archs.keys() - {result.network for result in results}:
        log.warning("the logs have no timing of %d of the kit's networks, such as %s", len(untimed), min(untimed))
    timings: Columns = {
        "arch": [archs[result.network] for result in results],
        "latency": [result.milliseconds for result in results],
        "runtime": [result.runtime for result in results],
        "threads": [result.threads for result in results],
        "provider": [result.provider for result in results],
    }
    if written := stated_in(table, "precision"):
        # benchncnn always turns half precision on.
        is_halved = written == "float32" and results[0].runtime == "ncnn"
        timings["precision"] = ["float16" if is_halved else written] * len(results)
    return timings


def _results(file: Path) -> Iterator[LoggedTiming]:
    """Yield a log's results. Each belongs to the network last named in the log, or else in the log's file name."""
    named_by_file = found[0] if (found := _NETWORK.search(file.name)) else None
    network, threads, provider, cores = named_by_file, None, "", ""
    for number, line in enumerate(_text(file).splitlines(), start=1):
        if found := _NETWORK.search(line):
            network = found[0]
        if found := _THREADS.search(line):
            threads = int(found[1])
        if found := _NCNN_CORES.search(line):
            cores = _CORES.get(found[1], "")
        if found := _NCNN_GPU.search(line):
            provider = f"CPU{cores}" if found[1].startswith("-") else f"GPU {found[1]}"
        if found := _DELEGATE.search(line):
            provider = found[1]
        for runtime, pattern, unit in _RESULTS:
            if not (found := pattern.search(line)):
                continue
            if not network:
                raise InputError(
                    f"{file}, line {number}: the log does not say which of the kit's networks this timing is of. "
                    "Print each file's name before its timing, as the kit's benchmark.sh does"
                )
            device = provider or _DEFAULT_PROVIDERS.get(runtime, "")
            yield LoggedTiming(network, float(found[1]) * unit, runtime, threads, device)
            # benchncnn gives its settings once for many networks, and LiteRT names a delegate each time.
            network, provider = named_by_file, provider if runtime == "ncnn" else ""


def _kit_beside(file: Path) -> Path:
    """Find a log's kit: its own folder, the one above, or the only kit below it."""
    folder = file.absolute().parent
    for kits in ([folder], [folder.parent], sorted(folder.glob("*/"))):
        if len(found := [kit for kit in kits if (kit / TIMINGS).is_file()]) == 1:
            return found[0]
    raise InputError(f"{file} names its networks only by their files: say with --kit which kit they are from")
