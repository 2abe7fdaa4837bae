"""Time ONNX files, and write the timings as a CSV. It needs only numpy and onnxruntime.

    python time_networks.py [--provider CPUExecutionProvider] [--threads 1]

fills in the timings.csv that lies beside it.
"""

import argparse
import csv
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import onnxruntime

CPU = "CPUExecutionProvider"

ROUNDS = 7
CALM = 1.1
SLOWED = 1.05
WORK_PER_READING = 3

Call = Callable[[], object]
Item = TypeVar("Item")


def open_session(model: bytes | str, provider: str = CPU, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # An idle session's threads would otherwise spin, and slow the one being timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=[provider])


def onnx_run(model: bytes | str, provider: str = CPU, threads: int = 1) -> Call:
    """A function that runs the model once on noise."""
    session = open_session(model, provider, threads)
    images = session.get_inputs()[0]
    feed = {images.name: np.random.default_rng(0).standard_normal(images.shape, dtype=np.float32)}
    return lambda: session.run(None, feed)


class Timing(NamedTuple):
    milliseconds: float
    """The median over the rounds."""
    spread: float
    """The rounds' interquartile range, as a share of the time."""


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

    @property
    def calm_ms(self) -> float:
        """What the yardstick takes when the device is calm."""
        readings = np.array(self._readings)
        return self._fixed_ms or float(np.median(readings[readings <= CALM * np.percentile(readings, 1)]))

    def expect(self, calm_ms: float, patience: float) -> None:
        """A slow spell may outlast a short job, so wait up to `patience` seconds in all for it to end."""
        self._expected_ms, self._patience = calm_ms, patience

    def time(self, runs: Sequence[Call], seconds: float) -> list[Timing]:
        return self.time_each(runs, lambda run: run, len(runs), seconds)

    def time_each(
        self,
        items: Sequence[Item],
        prepare: Callable[[Item], Call],
        together: int,
        seconds: float,
        rounds: int = ROUNDS,
    ) -> list[Timing]:
        """A group at a time, to bound memory."""
        groups = [items[start : start + together] for start in range(0, len(items), together)]
        lengths = np.hstack([self._in_yardsticks(list(map(prepare, group)), seconds, rounds) for group in groups])
        while self._patience > 0 and self.calm_ms > SLOWED * self._expected_ms:
            self._patience -= self._read_yardstick()
        quartiles = np.percentile(lengths * self.calm_ms, [25, 50, 75], axis=0).T.tolist()
        return [Timing(middle, (high - low) / middle) for low, middle, high in quartiles]

    def _in_yardsticks(self, runs: list[Call], seconds: float, rounds: int) -> np.ndarray:
        """The runs take turns, so that a busy moment spoils one round of many runs and not all the rounds of one."""
        moments, milliseconds = [], []
        for run in runs * rounds:
            if time.perf_counter() >= self._reading_due:
                self._read_yardstick()
            began = time.perf_counter()
            milliseconds.append(_median_ms(run, seconds))
            moments.append((began + time.perf_counter()) / 2)
        self._read_yardstick()
        return np.reshape(milliseconds / np.interp(moments, self._moments, self._readings), (rounds, len(runs)))

    def _read_yardstick(self) -> float:
        """Returns the seconds that it took."""
        began = time.perf_counter()
        self._readings.append(_median_ms(self.yardstick, 0))
        ended = time.perf_counter()
        self._moments.append((began + ended) / 2)
        self._reading_due = ended + WORK_PER_READING * (ended - began)
        return ended - began


def _median_ms(run: Call, seconds: float) -> float:
    run()
    ticks = [time.perf_counter()]
    while len(ticks) < 4 or ticks[-1] - ticks[0] < seconds:
        run()
        ticks.append(time.perf_counter())
    return 1000 * float(np.median(np.diff(ticks)))


def main() -> None:
    parser = argparse.ArgumentParser(description="Fill in the timings.csv beside this script.")
    parser.add_argument("--provider", default=CPU, choices=onnxruntime.get_available_providers())
    parser.add_argument("--threads", type=int, default=1)
    arguments = parser.parse_args()
    table = Path(__file__).with_name("timings.csv")
    with table.open(newline="", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))

    def prepare(row: dict[str, str]) -> Call:
        print(f"timing {row['file']}", file=sys.stderr)
        return onnx_run((table.parent / row["file"]).read_bytes(), arguments.provider, arguments.threads)

    # A few at a time, so that a phone has the memory for them.
    timings = Stopwatch(prepare(rows[0])).time_each(rows, prepare, together=4, seconds=0.03)
    runtime = f"onnxruntime {onnxruntime.__version__} {arguments.provider}"
    for row, timing in zip(rows, timings, strict=True):
        row.update(latency=timing.milliseconds, spread=timing.spread, runtime=runtime, threads=arguments.threads)
    scratch = table.with_suffix(".partial")
    with scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    scratch.replace(table)


if __name__ == "__main__":
    main()
