"""Time networks' files, and write the timings as a CSV. It needs only Python 3.8, numpy and their runtime.

    python time_networks.py [--provider CPUExecutionProvider] [--threads 1]

fills in the timings.csv that lies beside it. Files other than ONNX are run by the runner.py beside it, which has
`RUNTIME`, `PROVIDER`, `providers()` and `Network(path, provider, threads)`, with `shape` and `repeated(images)`.
"""

from __future__ import annotations

import argparse
import csv
import json
import os
import sys
import tempfile
import time
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Callable, NamedTuple, Sequence, TypeVar

import numpy as np

# It would otherwise keep a device id, and queue events with the names of the files that it opens.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
if TYPE_CHECKING:
    import onnxruntime

CPU = "CPUExecutionProvider"

CALM = 1.1
SLOWED = 1.05
WORK_PER_READING = 3
LONG_SECONDS = 0.005
INTERRUPTED = 2
"""A call that takes so many times as long as the quickest one has waited for another program."""

Call = Callable[[], object]
Item = TypeVar("Item")


class FellBack(RuntimeError):
    """The provider that was asked for leaves the work to another."""


def open_session(
    model: bytes | str, provider: str = CPU, threads: int = 1, trace: str = ""
) -> onnxruntime.InferenceSession:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    options.enable_profiling, options.profile_file_prefix = bool(trace), trace
    # An idle session's threads would otherwise spin, and slow the one being timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(model, options, providers=[provider])
    # After an error in a run, the session would go on with the CPU.
    session.disable_fallback()
    return session


def onnx_run(model: bytes | str, provider: str = CPU, threads: int = 1) -> Call:
    """A function that runs the model once on noise. A session keeps a model's bytes, so a path takes less memory."""
    if provider == CPU:
        return _on_noise(open_session(model, provider, threads))
    # A provider that cannot start, or knows none of the operators, hands over to the CPU without an error.
    with tempfile.TemporaryDirectory() as folder:
        session = open_session(model, provider, threads, trace=str(Path(folder, "trace")))
        (run := _on_noise(session))()
        nodes = [event.get("args", {}) for event in json.loads(Path(session.end_profiling()).read_bytes())]
    has_convolution = any("Conv" in node.get("op_name", "") for node in nodes)
    if has_convolution and all(node.get("provider") != provider for node in nodes):
        raise FellBack(f"{provider} falls back to the CPU here, so nothing was timed; check its libraries and driver")
    return run


def _on_noise(session: onnxruntime.InferenceSession) -> Call:
    images = session.get_inputs()[0]
    feed = {images.name: noise(images.shape)}
    return lambda: session.run(None, feed)


def noise(shape: Sequence[int]) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


class Effort(NamedTuple):
    """A run is timed in rounds, until the standard error of their median is within `tolerance` of its time."""

    seconds: float = LONG_SECONDS
    """The length of a round."""
    fewest_rounds: int = 5
    most_rounds: int = 17
    tolerance: float = 0.01
    summed: bool = False
    """Whether only sums of the times count, so that a short run needs no smaller an error than an average one."""


USUAL_EFFORT = Effort()


class Timing(NamedTuple):
    milliseconds: float
    """The median over the rounds."""
    spread: float
    """The rounds' interquartile range as a share of the time, or what other programs added to it, if that is more."""


class Stopwatch:
    """Gives the times of a calm device.

    Heat and other programs slow a device from one moment to the next. A fixed run, the yardstick, is timed
    between the others, and each of those is corrected by how much the yardstick was slowed around it.
    """

    def __init__(self, yardstick: Call, calm_ms: float | None = None) -> None:
        """With `calm_ms`, the times compare with those of the stopwatch that it came from."""
        self.yardstick, self._fixed_ms = yardstick, calm_ms
        self._moments: list[float] = []
        self._readings: list[float] = []
        self._reading_due = self._expected_ms = self._patience = 0.0
        self._waits: list[tuple[float, float]] = []

    @property
    def calm_ms(self) -> float:
        """What the yardstick takes when the device is calm."""
        readings = np.array(self._readings)
        return self._fixed_ms or float(np.median(readings[readings <= CALM * np.percentile(readings, 1)]))

    def waiting(self, since: int = 0) -> float:
        """Return how long the yardstick has waited for other programs, as a share of the time that it ran."""
        waited, ran = np.sum(self._waits[since:], axis=0)
        return float(waited / ran)

    def expect(self, calm_ms: float, patience: float) -> None:
        """A slow spell may outlast a short job, so wait up to `patience` seconds in all for it to end."""
        self._expected_ms, self._patience = calm_ms, patience

    def time(self, runs: Sequence[Call], effort: Effort = USUAL_EFFORT) -> list[Timing]:
        return self.time_each(runs, lambda run: run, len(runs), effort)

    def time_each(
        self, items: Sequence[Item], prepare: Callable[[Item], Call], together: int, effort: Effort = USUAL_EFFORT
    ) -> list[Timing]:
        """A group at a time, to bound memory."""
        groups = [items[start : start + together] for start in range(0, len(items), together)]
        since = len(self._waits)
        quartiles = np.hstack([self._in_yardsticks(list(map(prepare, group)), effort) for group in groups])
        # A long call is interrupted every time, so its rounds agree and are all too slow.
        waiting = self.waiting(since)
        while self._patience > 0 and self.calm_ms > SLOWED * self._expected_ms:
            self._patience -= self._read_yardstick()
        rows = (quartiles * self.calm_ms).T.tolist()
        return [Timing(middle, max((high - low) / middle, waiting)) for low, middle, high in rows]

    def _in_yardsticks(self, runs: list[Call], effort: Effort) -> np.ndarray:
        """[quartiles, runs]. They take turns, so that a busy moment spoils one round of many and not all of one."""
        lengths = np.full((effort.most_rounds, len(runs)), np.nan)
        quartiles, unsettled = np.empty((3, len(runs))), np.arange(len(runs))
        for done in range(1, effort.most_rounds + 1):
            lengths[done - 1, unsettled] = self._round([runs[index] for index in unsettled], effort.seconds)
            if done < effort.fewest_rounds:
                continue
            low, middle, high = quartiles[:, unsettled] = np.percentile(lengths[:done, unsettled], [25, 50, 75], axis=0)
            sizes = np.maximum(middle, quartiles[1].mean()) if effort.summed else middle
            # The standard error of a median is about the interquartile range over the root of the count.
            unsettled = unsettled[(high - low) / np.sqrt(done) > effort.tolerance * sizes]
            if not len(unsettled):
                break
        return quartiles

    def _round(self, runs: list[Call], seconds: float) -> np.ndarray:
        moments, milliseconds = [], []
        for run in runs:
            if time.perf_counter() >= self._reading_due:
                self._read_yardstick()
            began = time.perf_counter()
            milliseconds.append(_uninterrupted(_call_lengths(run, seconds)))
            moments.append((began + time.perf_counter()) / 2)
        self._read_yardstick()
        return milliseconds / np.interp(moments, self._moments, self._readings)

    def _read_yardstick(self) -> float:
        """Returns the seconds that it took."""
        began = time.perf_counter()
        lengths = _call_lengths(self.yardstick, 0)
        self._readings.append(reading := _uninterrupted(lengths))
        waited = float((lengths[lengths > INTERRUPTED * reading] - reading).sum())
        self._waits.append((waited, float(lengths.sum()) - waited))
        ended = time.perf_counter()
        self._moments.append((began + ended) / 2)
        self._reading_due = ended + WORK_PER_READING * (ended - began)
        return ended - began


def _call_lengths(run: Call, seconds: float) -> np.ndarray:
    """Return milliseconds, after a call that fills the caches. Short calls settle slowly, so three or more are made."""
    began = time.perf_counter()
    run()
    ticks = [time.perf_counter()]
    quickest = ticks[0] - began
    # By the quickest call and not by the clock, so that an interruption does not end the round.
    while len(ticks) < 2 or (len(ticks) - 1) * quickest < (seconds if len(ticks) > 3 else max(seconds, LONG_SECONDS)):
        run()
        ticks.append(time.perf_counter())
        quickest = max(min(quickest, ticks[-1] - ticks[-2]), 1e-6)
    return 1000 * np.diff(ticks)


def _uninterrupted(lengths: np.ndarray) -> float:
    return float(np.median(lengths[lengths <= INTERRUPTED * lengths.min()]))


def main() -> None:
    table = Path(__file__).with_name("timings.csv")
    with table.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    is_onnx = rows[0]["file"].endswith(".onnx")
    library = import_module("onnxruntime" if is_onnx else "runner")
    providers = library.get_available_providers() if is_onnx else library.providers()
    parser = argparse.ArgumentParser(description="Fill in the timings.csv beside this script.")
    parser.add_argument("--provider", default=CPU if is_onnx else library.PROVIDER, choices=providers)
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()

    def prepare(row: dict[str, str]) -> Call:
        print(f"timing {row['file']}", file=sys.stderr)
        path = table.parent / row["file"]
        if is_onnx:
            return onnx_run(path.read_bytes(), arguments.provider, arguments.threads)
        network = library.Network(str(path), arguments.provider, arguments.threads)
        return network.repeated(noise(network.shape))

    try:
        # A few at a time, so that a phone has the memory for them.
        timings = Stopwatch(prepare(rows[0])).time_each(rows, prepare, 4, Effort(seconds=0.03, fewest_rounds=7))
    except FellBack as error:
        sys.exit(f"error: {error}")
    runtime = (f"onnxruntime {library.__version__}" if is_onnx else library.RUNTIME) + f" {arguments.provider}"
    for row, timing in zip(rows, timings):
        row.update(latency=timing.milliseconds, spread=timing.spread, runtime=runtime, threads=arguments.threads)
    scratch = table.with_suffix(".partial")
    with scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    scratch.replace(table)


if __name__ == "__main__":
    main()
