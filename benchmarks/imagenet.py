"""The ImageNet search beside timm's stock models. Run it on an idle machine.

python benchmarks/imagenet.py VAL [--splits 3] [--keep DIR]    # about five minutes for each split, and four for speed

VAL is a set of ImageNet validation images in any layout. The targets were set on the 1,300 of
github.com/VeriSilicon/acuity-dataset, in ILSVRC2012_VAL_SET.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import timm
import torch
from common import archfront, check, finish
from photo_peers import onnx_of

from archfront import evaluate
from archfront.datasets.images import Images
from archfront.datasets.sources import load_data
from archfront.deploy.devices.measure import stopwatch_for
from archfront.deploy.runtime import Runtime
from archfront.deploy.time_networks import onnx_run
from archfront.training.accuracy import accuracies, recalibrate
from archfront.weights.mobilenet_start import MODEL, mobilenet, start_from
from archfront.weights.supernet import elastic_network

MODELS, SIZES = ("mobilenetv3_small_100", "mobilenetv3_large_100", "mobilenetv4_conv_small"), (128, 160, 224)
AS_TIMM = {
    "ks": [3, 3, 5, 5, 5, 3, 3, 3, 3, 3, 3, 5, 5, 5],
    "e": [4, 3, 3, 3, 3, 6, 3, 3, 3, 6, 6, 6, 6, 6],
    "d": [2, 3, 4, 2, 3],
    "r": 224,
}
SEARCH = ("search", "--space", "pretrained", "--imagenet", "--data")


def speed(data: Path, folder: Path) -> None:
    """Time a search of the whole set. The cache is empty, so the time includes profiling the machine."""
    search = archfront(*SEARCH, data, "--out", folder / "whole", ARCHFRONT_CACHE=str(folder / "cache"))
    check("trained winners", pd.read_csv(folder / "whole/winners.csv").top1.count(), at_least=8)
    check("seconds", search.seconds, at_most=360)
    check("GB", search.gigabytes, at_most=3)


def supernet(data: Path, folder: Path) -> None:
    """Check that a supernet file that holds timm's MobileNetV3-Large as a subnet scores as that model does.

    Both have their batch norm recomputed, which itself costs this model points.
    """
    model, elastic = mobilenet(MODEL), elastic_network(1.0, 1000)
    start_from(model, elastic, with_classifier=True)
    torch.save({"state_dict": elastic.state_dict()}, file := folder / "stand-in")
    subnet_top1 = evaluate([json.dumps(AS_TIMM)], data=data, imagenet=True, weights=file).top1[0]
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    images = load_data(data, imagenet=True, quiet=True)
    (stock,) = accuracies([model], images.test, transform)
    recalibrate([model], images.calibration, transform, seed=0)
    (timms,) = accuracies([model], images.test, transform)
    print(f"on {timms.images} images: stand-in supernet {subnet_top1:.1f}%, timm's model {timms.top1:.1f}%")
    print(f"timm's model with the batch norm that it came with: {stock.top1:.1f}%")
    check("points that the stand-in loses", timms.top1 - subnet_top1, at_most=2)


def stock_models(images: Images) -> pd.DataFrame:
    """Score and export the stock models with timm's transforms and torch's exporter, independently of archfront."""
    rows = []
    for name in MODELS:
        model = timm.create_model(name, pretrained=True).eval()
        for size in SIZES:
            config = timm.data.resolve_model_data_config(model) | {"input_size": (3, size, size)}
            (score,) = accuracies([model], images, timm.data.create_transform(**config))
            rows.append((f"{name}@{size}", score.predicted == images.labels, onnx_of(model, size)))
    return pd.DataFrame(rows, columns=["name", "hits", "file"])


def one_split(images: Images, stock: pd.DataFrame, seed: int, folder: Path) -> pd.DataFrame:
    """Search on half of the images. On the rest, compare each winner with the best stock model that is no slower."""
    halves = np.array_split(np.random.default_rng(seed).permutation(len(images)), 2)
    folder.mkdir()
    searched, scored = (write_list(images.take(rows), folder / f"half-{n}.txt") for n, rows in enumerate(halves))
    archfront(*SEARCH, searched, "--seed", seed, "--out", folder / "run")
    files = [folder / "run" / name for name in pd.read_csv(folder / "run/winners.csv").file]
    winners = pd.concat([evaluate(file, data=scored, imagenet=True) for file in files], ignore_index=True)
    assert (winners.images == len(halves[1])).all()
    timings = stopwatch_for(Runtime()).time([onnx_run(onnx) for onnx in (*map(Path.read_bytes, files), *stock.file)])
    winners["ms"], stock_ms = np.split(np.array([timing.milliseconds for timing in timings]), [len(files)])
    stock = stock.assign(ms=stock_ms, top1=[100 * hits[halves[1]].mean() for hits in stock.hits])
    # A winner that is a stock model, to within timing noise, is compared with itself.
    rivals = stock.loc[[stock[stock.ms <= max(1.03 * ms, stock.ms.min())].top1.idxmax() for ms in winners.ms]]
    winners = winners.assign(rival=rivals.name.to_numpy(), rival_ms=rivals.ms.to_numpy())
    return winners.assign(lead=winners.top1 - rivals.top1.to_numpy())[
        ["arch", "top1", "ms", "rival", "rival_ms", "lead"]
    ]


def write_list(images: Images, path: Path) -> Path:
    path.write_text("".join(f"{file} {label}\n" for file, label in zip(images.sources, images.labels, strict=True)))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="VAL")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--no-speed", action="store_true", help="leave out the timed search of the whole set")
    parser.add_argument("--keep", type=Path, metavar="DIR")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := options.keep or Path(scratch)).mkdir(exist_ok=True)
        if not options.no_speed:
            speed(options.data, folder)
        supernet(options.data, folder)
        images = load_data(options.data, imagenet=True, quiet=True).unsplit
        stock, leads = stock_models(images), []
        for seed in range(options.splits):
            table = one_split(images, stock, seed, folder / f"split-{seed}")
            print(table.round(2).to_string(index=False), flush=True)
            leads += table.lead.tolist()
    check("the worst winner's lead, in points", min(leads), at_least=-2)
    check("the mean lead, in points (the aim is 2)", np.mean(leads), at_least=0.5)
    finish()


if __name__ == "__main__":
    main()
