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

# ONNX Runtime would otherwise store a device id, and queue events with the names of the files that it opens.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
if TYPE_CHECKING:
    import onnxruntime

CPU = "CPUExecutionProvider"

IDLE_TOLERANCE = 1.1
"""A reading of the reference call counts as idle if it is within this factor of the fastest readings."""
SLOWDOWN_TOLERANCE = 1.05
"""The device counts as slowed while the reference call takes this many times as long as expected."""
WORK_PER_READING = 3
"""The ratio of time spent on the timed calls to time spent on the reference call."""
MIN_SECONDS = 0.005
SETTLED_CALLS = 20
"""Weights take several calls to settle in the processor's caches. After so many, a round of `MIN_SECONDS` is enough."""
INTERRUPTED = 2
"""A call that takes this many times as long as the fastest one was interrupted by another program."""

Call = Callable[[], object]
Item = TypeVar("Item")


class ProviderFallbackError(RuntimeError):
    """The requested execution provider leaves the work to the CPU."""


def open_session(
    model: bytes | str, provider: str = CPU, threads: int = 1, trace: str = ""
) -> onnxruntime.InferenceSession:
    """Open an ONNX file or its bytes in ONNX Runtime. With `trace`, a profile is written under that prefix."""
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
    """Return a function that runs an ONNX model once on noise.

    A session keeps the bytes that it is given, so a path takes less memory.
    """
    if provider == CPU:
        return _on_noise(open_session(model, provider, threads))
    # A provider that cannot start, or knows none of the operators, hands over to the CPU without an error.
    with tempfile.TemporaryDirectory() as folder:
        session = open_session(model, provider, threads, trace=str(Path(folder, "trace")))
        call = _on_noise(session)
        call()
        nodes = [event.get("args", {}) for event in json.loads(Path(session.end_profiling()).read_bytes())]
    has_convolution = any("Conv" in node.get("op_name", "") for node in nodes)
    if has_convolution and all(node.get("provider") != provider for node in nodes):
        raise ProviderFallbackError(
            f"{provider} falls back to the CPU here, so nothing was timed; check its libraries and driver"
        )
    return call


def _on_noise(session: onnxruntime.InferenceSession) -> Call:
    images = session.get_inputs()[0]
    shape = [size if isinstance(size, int) else 1 for size in images.shape]
    feed = {images.name: noise(shape)}
    return lambda: session.run(None, feed)


def noise(shape: Sequence[int]) -> np.ndarray:
    """Return a fixed random input of this shape."""
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)


class TimingRounds(NamedTuple):
    """How long to time a call: in rounds, until the standard error of their median is within `tolerance` of it."""

    seconds: float = 0.02
    """The length of a round. That of a short call ends sooner."""
    min_rounds: int = 5
    max_rounds: int = 17
    tolerance: float = 0.01
    summed: bool = False
    """Whether only sums of the times matter, so that a short call may have the absolute error of an average one."""


DEFAULT_ROUNDS = TimingRounds()


class Timing(NamedTuple):
    """The measured time of one call."""

    milliseconds: float
    """The median over the rounds."""
    spread: float
    """The rounds' interquartile range relative to the time, or the fraction that other programs added if larger."""


class Stopwatch:
    """Times calls as they would run on an idle device.

    Heat and other programs slow a device from one moment to the next. So a fixed reference call is timed between the
    others, and each timing is corrected by how much the reference was slowed around it.
    """

    def __init__(self, reference: Call, reference_ms: float | None = None) -> None:
        """Pass another stopwatch's `reference_ms` to put the times on that one's scale."""
        self.reference, self._fixed_ms = reference, reference_ms
        self._timestamps: list[float] = []
        self._readings: list[float] = []
        self._reading_due = self._expected_ms = self._patience = 0.0
        self._waits: list[tuple[float, float]] = []

    @property
    def reference_ms(self) -> float:
        """The time of the reference call when the device is idle."""
        readings = np.array(self._readings)
        return self._fixed_ms or float(np.median(readings[readings <= IDLE_TOLERANCE * np.percentile(readings, 1)]))

    def contention(self, since: int = 0) -> float:
        """Return how long the reference call has waited for other programs, relative to the time that it ran."""
        waited, ran = np.sum(self._waits[since:], axis=0)
        return float(waited / ran)

    def expect(self, reference_ms: float, patience: float) -> None:
        """Wait up to `patience` seconds in total, after timings, for the reference call to return to `reference_ms`.

        A slowdown may outlast a short job, which would then never see the device's real speed.
        """
        self._expected_ms, self._patience = reference_ms, patience

    def time(self, calls: Sequence[Call], rounds: TimingRounds = DEFAULT_ROUNDS) -> list[Timing]:
        """Time each call."""
        return self.time_each(calls, lambda call: call, len(calls), rounds)

    def time_each(
        self,
        items: Sequence[Item],
        prepare: Callable[[Item], Call],
        group_size: int,
        rounds: TimingRounds = DEFAULT_ROUNDS,
    ) -> list[Timing]:
        """Time the call that `prepare` makes of each item, `group_size` at a time to limit memory."""
        groups = [items[start : start + group_size] for start in range(0, len(items), group_size)]
        since = len(self._waits)
        quartiles = np.hstack([self._relative_quartiles(list(map(prepare, group)), rounds) for group in groups])
        # A long call is interrupted every time, so its rounds agree and are all too slow.
        contention = self.contention(since)
        while self._patience > 0 and self.reference_ms > SLOWDOWN_TOLERANCE * self._expected_ms:
            self._patience -= self._time_reference()
        rows = (quartiles * self.reference_ms).T.tolist()
        return [Timing(median, max((high - low) / median, contention)) for low, median, high in rows]

    def _relative_quartiles(self, calls: list[Call], rounds: TimingRounds) -> np.ndarray:
        """Return [3, calls] quartiles of the calls' times, as multiples of the reference call's.

        The calls take turns, so that a busy moment spoils one round of many calls and not all rounds of one.
        """
        durations = np.full((rounds.max_rounds, len(calls)), np.nan)
        quartiles, imprecise = np.empty((3, len(calls))), np.arange(len(calls))
        for done in range(1, rounds.max_rounds + 1):
            durations[done - 1, imprecise] = self._round([calls[index] for index in imprecise], rounds.seconds)
            if done < rounds.min_rounds:
                continue
            quartiles[:, imprecise] = np.percentile(durations[:done, imprecise], [25, 50, 75], axis=0)
            low, median, high = quartiles[:, imprecise]
            sizes = np.maximum(median, quartiles[1].mean()) if rounds.summed else median
            # The standard error of a median is about the interquartile range over the root of the count.
            imprecise = imprecise[(high - low) / np.sqrt(done) > rounds.tolerance * sizes]
            if not len(imprecise):
                break
        return quartiles

    def _round(self, calls: list[Call], seconds: float) -> np.ndarray:
        """Time each call for `seconds`, and return its time as a multiple of the reference call's at that moment."""
        timestamps, milliseconds = [], []
        for call in calls:
            if time.perf_counter() >= self._reading_due:
                self._time_reference()
            began = time.perf_counter()
            milliseconds.append(_uninterrupted_median(_call_durations(call, seconds)))
            timestamps.append((began + time.perf_counter()) / 2)
        self._time_reference()
        return milliseconds / np.interp(timestamps, self._timestamps, self._readings)

    def _time_reference(self) -> float:
        """Take one reading of the reference call, and return the seconds that this took."""
        began = time.perf_counter()
        durations = _call_durations(self.reference, 0)
        reading = _uninterrupted_median(durations)
        self._readings.append(reading)
        waited = float((durations[durations > INTERRUPTED * reading] - reading).sum())
        self._waits.append((waited, float(durations.sum()) - waited))
        ended = time.perf_counter()
        self._timestamps.append((began + ended) / 2)
        self._reading_due = ended + WORK_PER_READING * (ended - began)
        return ended - began


def _call_durations(call: Call, seconds: float) -> np.ndarray:
    """Repeat a call for about `seconds` after one warm-up, and return the milliseconds of each repeat.

    Short calls are slow to reach a steady time, so they are repeated at least three times.
    """
    began = time.perf_counter()
    call()
    ticks = [time.perf_counter()]
    fastest = ticks[0] - began
    # The length is counted in fastest calls and not by the clock, so that an interruption does not end the round.
    while True:
        call()
        ticks.append(time.perf_counter())
        fastest = max(min(fastest, ticks[-1] - ticks[-2]), 1e-6)
        count = len(ticks) - 1
        wanted = min(seconds, MIN_SECONDS) if count >= SETTLED_CALLS else seconds
        if count * fastest >= (wanted if count >= 3 else max(seconds, MIN_SECONDS)):
            return 1000 * np.diff(ticks)


def _uninterrupted_median(durations: np.ndarray) -> float:
    return float(np.median(durations[durations <= INTERRUPTED * durations.min()]))


def main() -> None:
    """Time each network listed in timings.csv, and write the times into it."""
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
        timings = Stopwatch(prepare(rows[0])).time_each(rows, prepare, 4, TimingRounds(seconds=0.03, min_rounds=7))
    except ProviderFallbackError as error:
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
