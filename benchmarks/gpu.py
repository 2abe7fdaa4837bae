"""The default search of flowers on a GPU, with an empty cache. Run it on an idle machine.

python benchmarks/gpu.py
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
import torch
from common import archfront, check, finish, photo_set

from archfront import predict


def file_top1(model: Path, photos: Path) -> float:
    answers = predict(model, photos)
    return 100 * (answers["class"] == [Path(file).parent.name for file in answers.file]).mean()


def search(photos: Path, run: Path, cache: Path) -> None:
    searched = archfront("search", "--space", "pretrained", "--data", photos, "--out", run, ARCHFRONT_CACHE=str(cache))
    winners = pd.read_csv(run / "winners.csv")
    print(winners[["arch", "top1", "latency_measured"]].round(2).to_string(index=False))
    check(f"Seconds on {torch.cuda.get_device_name()}", searched.seconds, at_most=120)
    of_files = [file_top1(run / file, photos / "test") for file in winners.file]
    gap = (winners.top1_with_repeats - of_files).abs().max()
    check("Points between a reported top-1 and that of its file on the CPU", gap, at_most=0.01)


if __name__ == "__main__":
    if not torch.cuda.is_available():
        sys.exit("This benchmark needs a GPU")
    with photo_set("flowers") as flowers, tempfile.TemporaryDirectory() as scratch:
        search(flowers, Path(scratch, "run"), Path(scratch, "cache"))
    finish()
