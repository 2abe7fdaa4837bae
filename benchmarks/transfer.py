"""NAT's loop on the CIFAR-10 subset, from random weights: hypervolume and Spearman by iteration."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from common import archfront, check, finish, photo_set
from PIL import Image

SEARCH = "--objectives top1,macs --weights none --screen rbf --population 12 --iterations 8 --epochs 2 --winners 3"


def onnx_accuracy(file: Path, images: Path) -> float:
    """Compute an ONNX file's top-1 from the file and its card alone. The images already have the input's size."""
    card = json.loads(file.with_suffix(".json").read_text())
    session, steps, hits = onnxruntime.InferenceSession(file), card["preprocessing"], []
    for path in images.glob("*/*.jpg"):
        pixels = (np.asarray(Image.open(path).convert("RGB")) / 255 - steps["mean"]) / steps["std"]
        logits = session.run(None, {"images": pixels.transpose(2, 0, 1)[None].astype(np.float32)})[0]
        hits.append(card["classes"][logits.argmax()] == path.parent.name)
    return 100 * float(np.mean(hits))


def main(data: Path) -> None:
    table = {}
    for selector in ("nsga3", "astar"):
        run = data.parent / selector
        seconds = archfront("search", "--data", data, *SEARCH.split(), "--selector", selector, "--out", run).seconds
        iterations = json.loads((run / "summary.json").read_text())["iterations"]
        table[f"hypervolume {selector}"] = [iteration["hypervolume"] for iteration in iterations]
        table[f"spearman {selector}"] = [iteration["spearman"]["top1"] for iteration in iterations]
        winners = pd.read_csv(run / "winners.csv")
        print(winners[["macs", "top1_search", "top1"]].to_string(index=False))
        check(f"{selector}: minutes", seconds / 60, at_most=30)
        check(f"{selector}: test top-1 of the first winner", winners.top1[0], at_least=50)
        difference = abs(onnx_accuracy(run / winners.file[0], data / "test") - winners.top1[0])
        check(f"{selector}: points between that and its ONNX file's", difference, at_most=0.1)
    print(pd.DataFrame(table, index=range(1, len(iterations) + 1)).sort_index(axis=1).round(3).to_string())


if __name__ == "__main__":
    with photo_set("cifar10_subset") as images:
        main(images)
    finish()
