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

import numpy as np
import onnxruntime

CPU = "CPUExecutionProvider"

Run = Callable[[], object]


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


def time_in_turns(runs: Sequence[Run], rounds: int = 7, seconds: float = 0.03) -> list[tuple[float, float]]:
    """Milliseconds for each run, and its spread as a share of them.

    The runs take turns, so that a busy moment spoils one round of many runs and not all the rounds of one.
    The time is the lower quartile of the rounds' medians, and the spread is their interquartile range.
    """
    medians = np.array([[_median_ms(run, seconds) for run in runs] for _ in range(rounds)])
    low, high = np.percentile(medians, [25, 75], axis=0)
    return list(zip(low.tolist(), ((high - low) / low).tolist(), strict=True))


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
    # A few at a time, so that a phone has the memory for them.
    for start in range(0, len(rows), 4):
        part = rows[start : start + 4]
        models = [(table.parent / row["file"]).read_bytes() for row in part]
        timings = time_in_turns([onnx_run(model, arguments.provider, arguments.threads) for model in models])
        for row, (milliseconds, spread) in zip(part, timings, strict=True):
            runtime = f"onnxruntime {onnxruntime.__version__} {arguments.provider}"
            row.update(latency=milliseconds, spread=spread, runtime=runtime, threads=arguments.threads)
        print(f"timed {start + len(part)} of {len(rows)}", file=sys.stderr)
    scratch = table.with_suffix(".partial")
    with scratch.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    scratch.replace(table)


if __name__ == "__main__":
    main()
