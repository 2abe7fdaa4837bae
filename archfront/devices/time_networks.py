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
YARDSTICK_SECONDS = 0.02

Run = Callable[[], object]
Item = TypeVar("Item")


def open_session(model: bytes | str, provider: str = CPU, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # An idle session's threads would otherwise spin, and slow the one being timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=[provider])


def onnx_run(model: bytes | str, provider: str = CPU, threads: int = 1) -> Run:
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
    yardstick_ms: float


class Stopwatch:
    """Times runs while the device is calm.

    Heat and other programs slow a device for seconds on end. A fixed run, the yardstick, is timed between
    rounds, and a round counts if the yardstick took about its best time. When `patience` seconds have been
    spent on rounds that did not count, the calmest are taken.
    """

    def __init__(self, yardstick: Run, patience: float, calm_ms: float | None = None) -> None:
        self.yardstick, self.patience, self.calm_ms = yardstick, patience, calm_ms or np.inf

    def time_each(
        self, items: Sequence[Item], prepare: Callable[[Item], Run], together: int, seconds: float
    ) -> list[Timing]:
        """A group at a time, to bound memory. One that a later group shows to have been slowed is timed again."""
        groups = [items[start : start + together] for start in range(0, len(items), together)]
        timings = [self.time([prepare(item) for item in group], seconds) for group in groups]
        for index, group in enumerate(groups):
            if timings[index][0].yardstick_ms > CALM * self.calm_ms and self.patience > 0:
                timings[index] = self.time([prepare(item) for item in group], seconds)
        return [timing for group in timings for timing in group]

    def time(self, runs: Sequence[Run], seconds: float) -> list[Timing]:
        """The runs take turns, so that a busy moment spoils one round of many runs and not all the rounds of one."""
        rounds: list[tuple[float, list[float]]] = []
        before = _median_ms(self.yardstick, YARDSTICK_SECONDS)
        while len(rounds) < ROUNDS or (rounds[ROUNDS - 1][0] > CALM * self.calm_ms and self.patience > 0):
            began = time.perf_counter()
            medians = [_median_ms(run, seconds) for run in runs]
            after = _median_ms(self.yardstick, YARDSTICK_SECONDS)
            rounds, before = sorted([*rounds, (max(before, after), medians)]), after
            if len(rounds) >= ROUNDS:
                self.calm_ms = min(self.calm_ms, rounds[ROUNDS // 2][0])
                self.patience -= (time.perf_counter() - began) * (len(rounds) > ROUNDS)
        quartiles = np.percentile([medians for _, medians in rounds[:ROUNDS]], [25, 50, 75], axis=0).T.tolist()
        return [Timing(middle, (high - low) / middle, rounds[ROUNDS // 2][0]) for low, middle, high in quartiles]


def _median_ms(run: Run, seconds: float) -> float:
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

    def prepare(row: dict[str, str]) -> Run:
        print(f"timing {row['file']}", file=sys.stderr)
        return onnx_run((table.parent / row["file"]).read_bytes(), arguments.provider, arguments.threads)

    # A few at a time, so that a phone has the memory for them.
    timings = Stopwatch(prepare(rows[0]), patience=len(rows)).time_each(rows, prepare, together=4, seconds=0.03)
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
