"""The default pretrained search beside timm's models, frozen, fine-tuned and pruned. Run it on an idle machine.

python benchmarks/photos.py [--seeds 3] [--peer-seeds 1] [--keep DIR]    # about ten minutes for each run with peers
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import moocore
import numpy as np
import pandas as pd
import photo_peers
import timm
from common import archfront, check, finish, photo_set

from archfront import predict
from archfront.datasets.sources import load_data
from archfront.deploy.devices.measure import stopwatch_for
from archfront.deploy.runtime import Runtime
from archfront.deploy.time_networks import onnx_run

SETS = ("flowers", "trash")
# Hypervolume is of top-1 from 50 to 100, and of log latency from 0.1 to 10 ms.
LOWEST_TOP1, FASTEST, SLOWEST = 50, 0.1, 10


def one_run(folder: Path, out: Path, seed: int, *, with_peers: bool) -> dict[str, float]:
    """Run one search, time its winners together with the baselines and peers, and return the metrics."""
    search = archfront("search", "--space", "pretrained", "--data", folder, "--seed", seed, "--out", out)
    winners, baselines = pd.read_csv(out / "winners.csv"), pd.read_csv(out / "baselines.csv")
    rows = [("ours", row.arch, row.top1, (out / row.file).read_bytes()) for row in winners.itertuples()]
    data = load_data(folder, seed, quiet=True)
    for (model, size), variants in baselines.groupby(["model", "resolution"]):
        # timm's own module, through torch's exporter, so that archfront's exporter cannot slow it down.
        file = photo_peers.onnx_of(
            timm.create_model(model, pretrained=True, num_classes=len(data.classes)).eval(), size
        )
        rows += [
            ("tuned" if row.tuned else "frozen", f"{model}@{size}", row.top1, file) for row in variants.itertuples()
        ]
    fit = json.loads((out / "winners/winner-1.json").read_text())["preprocessing"]["fit"]
    peers = {"fine-tuned": photo_peers.FINE_TUNED, "pruned": photo_peers.PRUNED} if with_peers else {}
    for kind, group in peers.items():
        for peer in group:
            model = photo_peers.trained(peer, data.train, fit, search.seconds / len(group), seed)
            top1 = photo_peers.top1(model, data.test, peer.size, fit)
            rows.append((kind, "{}@{} pruned {}".format(*peer), top1, photo_peers.onnx_of(model, peer.size)))
    table = pd.DataFrame(rows, columns=["kind", "name", "top1", "file"])
    files = list(dict.fromkeys(table.file))
    timings = dict(zip(files, stopwatch_for(Runtime()).time(list(map(onnx_run, files))), strict=True))
    table["ms"] = [timings[file].milliseconds for file in table.pop("file")]
    table.to_csv(out / "benchmark.csv", index=False)
    return {"seconds": search.seconds, "GB": search.gigabytes} | metrics(table) | on_other_photos(folder, out)


def on_other_photos(folder: Path, run: Path) -> dict[str, float]:
    """Return the shares of the own and of the other set's test photos that are known, and what grouping changed."""
    winners, other = pd.read_csv(run / "winners.csv"), folder.with_name(SETS[1 - SETS.index(folder.name)])
    values = {"points that repeats add": (winners.top1_with_repeats - winners.top1).mean()}
    recommended = json.loads((run / "summary.json").read_text())["recommended"]
    for name, number in (("winner 1", 1), ("recommended", recommended), ("fastest", len(winners))):
        own, strangers = (predict(run / winners.file[number - 1], photos / "test") for photos in (folder, other))
        is_right = own["class"] == own.file.map(lambda file: Path(file).parent.name)
        values |= {
            f"{name}: own known": 100 * own.known.mean(),
            f"{name}: strangers known": 100 * strangers.known.mean(),
        }
        values[f"{name}: probability over accuracy"] = 100 * (own.probability.mean() - is_right.mean())
    return values


def metrics(table: pd.DataFrame) -> dict[str, float]:
    ours, frozen = table[table.kind == "ours"], table[table.kind == "frozen"].set_index("name")
    large, small = frozen.loc[f"{photo_peers.LARGE}@224"], frozen.loc[f"{photo_peers.SMALL}@224"]
    as_accurate, as_fast = ours[ours.top1 >= large.top1 - 1], table[table.ms <= small.ms]
    best = as_fast.groupby("kind").top1.max()
    values = {
        # Where no winner is as accurate, the user takes the large model itself.
        "times as fast": large.ms / as_accurate.ms.min() if len(as_accurate) else 1,
        "points over frozen": best["ours"] - best["frozen"],
        "points over any unpruned model": best["ours"] - best[["frozen", "tuned"]].max(),
        "winner 1 over the best unpruned model": ours.top1.iloc[0]
        - table[table.kind.isin(["frozen", "tuned"])].top1.max(),
    }
    return values | {f"hypervolume: {kind}": hypervolume(points) for kind, points in table.groupby("kind")}


def hypervolume(points: pd.DataFrame) -> float:
    errors = (100 - points.top1) / (100 - LOWEST_TOP1)
    log_latency = np.log(points.ms.clip(lower=FASTEST) / FASTEST) / np.log(SLOWEST / FASTEST)
    return float(moocore.hypervolume(np.column_stack([errors, log_latency]), ref=[1, 1]))


def compare(results: Path, seeds: int, peer_seeds: int) -> None:
    runs = {}
    # Runs that are kept must find their photos again.
    for name in SETS:
        with photo_set(name) as folder:
            shutil.copytree(folder, results / name, dirs_exist_ok=True)
    for seed in range(seeds):
        for name in SETS:
            runs[name, seed] = one_run(results / name, results / f"{name}-{seed}", seed, with_peers=seed < peer_seeds)
            print(name, seed, {key: round(float(value), 3) for key, value in runs[name, seed].items()}, flush=True)
    table = pd.DataFrame(runs).T
    print(table.groupby(level=0).mean().T.assign(mean=table.mean()).round(3).to_string())
    check("the slowest search: seconds", table.seconds.max(), at_most=300)
    check("the largest search: GB", table.GB.max(), at_most=3)
    check("times as fast as the large model (aim 5)", np.exp(np.log(table["times as fast"]).mean()), at_least=3)
    check("points over the best frozen model that is as fast (aim 4)", table["points over frozen"].mean(), at_least=2)
    for name, means in table.groupby(level=0).mean().iterrows():
        check(f"{name}: points that repeats add", abs(means["points that repeats add"]), at_most=1)
        for winner in ("winner 1", "recommended"):
            check(f"{name}, {winner}: own photos known, %", means[f"{winner}: own known"], at_least=95)
            check(f"{name}, {winner}: strangers known, %", means[f"{winner}: strangers known"], at_most=10)
    for kind in ("fine-tuned", "pruned") if peer_seeds else ():
        lead = (table["hypervolume: ours"] - table[f"hypervolume: {kind}"]).mean()
        check(f"hypervolume over the {kind} models'", lead, at_least=0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer-seeds", type=int, default=1)
    parser.add_argument("--keep", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        compare(arguments.keep or Path(scratch), arguments.seeds, arguments.peer_seeds)
    finish()
