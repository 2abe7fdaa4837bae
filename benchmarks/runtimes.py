"""Exports of pretrained runs in each runtime: their agreement with torch in float, and what int8 loses and saves.

python benchmarks/runtimes.py [RUN ...] [--parts float,int8,story]

Without runs it searches both photo sets, which takes ten minutes each. `story` makes a search of its own.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import venv
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
from common import archfront, check, finish, photo_set

from archfront.datasets.images import Data
from archfront.datasets.preprocessing import Preprocessing
from archfront.deploy.backends.backend import as_forward, size_of
from archfront.deploy.backends.catalogue import find_backend
from archfront.deploy.int8.calibration import calibration_images
from archfront.deploy.scoring import file_accuracies
from archfront.deploy.spec import NetworkSpec
from archfront.problem.options import TrainingOptions
from archfront.store.run import StoredRun
from archfront.winners.networks import stored_spec
from archfront.winners.run_data import fitting_data

RUNTIMES = ("onnxruntime", "litert", "openvino", "ncnn")
FLASH, RAM = 500_000, 256_000
# The card's own lines, for each image in turn.
SCORER = """import contextlib, io, json, pathlib, sys
usage, hits = json.load(open("card.json"))["usage"], []
for file in pathlib.Path(sys.argv[1]).glob("*/*"):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(usage.replace('"photo.jpg"', repr(str(file))), {})
    hits.append(printed.getvalue().strip() == file.parent.name)
print(100 * sum(hits) / len(hits))"""


def winners_of(folder: Path) -> Iterator[tuple[str, NetworkSpec, Data, Preprocessing]]:
    run = StoredRun(folder)
    data = fitting_data(run, TrainingOptions())
    for arch in run.results.winners:
        yield arch, stored_spec(run, run.space(), arch), data, run.results.trained[arch].preprocessing


def in_float(folders: list[Path]) -> None:
    """Check that float exports agree with torch.

    litert-torch takes twenty seconds a network, so it converts only each run's first winner.
    """
    rows = []
    for folder in folders:
        for index, (_, spec, data, preprocessing) in enumerate(winners_of(folder)):
            forwards = [
                backend.load(backend.write(spec) if index and backend.format == "litert" else backend.export(spec)[0])
                for backend in map(find_backend, RUNTIMES)
            ]
            in_float32, *scores = file_accuracies([as_forward(spec.module()), *forwards], data.test, preprocessing)
            rows.append([100 * np.mean(score.predicted == in_float32.predicted) for score in scores])
    for runtime, lowest in zip(RUNTIMES, np.min(rows, axis=0), strict=True):
        check(f"{runtime}: least agreement with torch among {len(rows)} winners, %", lowest, at_least=99.5)


def in_int8(folders: list[Path]) -> None:
    """Check the accuracy that int8 files lose, and their size."""
    rows, backends = [], list(map(find_backend, RUNTIMES))
    for folder in folders:
        for arch, spec, data, preprocessing in winners_of(folder):
            quantised = spec.at("int8", calibration_images(data, preprocessing))
            files = [backend.write(quantised) for backend in backends]
            forwards = [backend.load(each) for backend, each in zip(backends, files, strict=True)]
            in_float32, *scores = file_accuracies(
                [backends[0].load(backends[0].write(spec)), *forwards], data.test, preprocessing
            )
            for runtime, backend, each, score in zip(RUNTIMES, backends, files, scores, strict=True):
                sizes = {"bytes": size_of(each), "float_bytes": size_of(backend.write(spec))}
                row = {
                    "data": Path(data.name).name,
                    "arch": arch,
                    "runtime": runtime,
                    "loss": in_float32.top1 - score.top1,
                }
                rows.append(row | sizes)
    table = pd.DataFrame(rows).assign(size=lambda frame: frame.bytes / frame.float_bytes)
    by_winner = table.pivot_table(["loss", "size"], ["data", "arch"], "runtime", sort=False)
    print(by_winner.round(2).to_string())
    for (runtime, data), loss in table.groupby(["runtime", "data"]).loss.mean().items():
        check(f"{runtime}: mean loss on {data}, points", loss, at_most=1)
    for runtime in RUNTIMES[:2]:
        own = table[table.runtime == runtime]
        check(f"{runtime}: all int8 files over all float files", own.bytes.sum() / own.float_bytes.sum(), at_most=0.35)
        check(f"{runtime}: the largest such share of one winner", own["size"].max(), at_most=0.35)


def story(photos: Path, folder: Path, flags: list[str]) -> None:
    """Search under flash and RAM limits, export, and score the file with only LiteRT, numpy and Pillow installed."""
    limits = "--max", f"flash={FLASH}", "--max", f"ram={RAM}", "--precision", "int8", "--runtime", "litert"
    archfront("search", "--space", "pretrained", "--data", photos, *limits, *flags, "--out", folder / "run")
    archfront("export", folder / "run", "--format", "litert", "--out", shipped := folder / "shipped")
    venv.create(folder / "bare")
    python, winner = folder / "bare/bin/python", pd.read_csv(folder / "run/winners.csv").iloc[0]
    pip = sys.executable, "-m", "pip", "--python", python, "install", "--quiet"
    subprocess.run([*pip, "ai-edge-litert", "numpy", "pillow"], check=True)
    top1 = float(subprocess.check_output([python, "-I", "-c", SCORER, photos / "test"], cwd=shipped))
    reported = json.loads((shipped / "card.json").read_text())["figures"]["top1"]["value"]
    print(f"{winner.arch}: {top1:.2f}% alone, {reported:.2f}% on its card and {winner.top1:.2f}% in winners.csv")
    check("the file, bytes", (shipped / "model.tflite").stat().st_size, at_most=FLASH)
    check("its planned arena, bytes", winner.ram, at_most=RAM)
    check("difference from the reported accuracy, points", abs(top1 - winner.top1), at_most=0.01)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, metavar="RUN")
    parser.add_argument("--parts", default="float,int8")
    parser.add_argument("--flags", default="", help="more flags for the searches that it makes")
    arguments = parser.parse_args()
    parts, runs, flags = arguments.parts.split(","), arguments.runs, arguments.flags.split()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        for name in ("flowers", "trash") if not runs and parts != ["story"] else ():
            photos = stack.enter_context(photo_set(name))
            archfront("search", "--space", "pretrained", "--data", photos, *flags, "--out", folder / name)
            runs.append(folder / name)
        if "float" in parts:
            in_float(runs)
        if "int8" in parts:
            in_int8(runs)
        if "story" in parts:
            story(stack.enter_context(photo_set("flowers")), folder, flags)
    finish()


main()
