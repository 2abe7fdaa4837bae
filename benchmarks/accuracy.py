"""Does the reported accuracy hold on new objects and rare classes, and how does finding groups scale?

python benchmarks/accuracy.py tiles TILES [--seeds 3] [--keep DIR] [--flags '--min recall:MT_Crack=90']
python benchmarks/accuracy.py groups    # 5,000 and 50,000 photos, on an idle machine

TILES is a clone of github.com/abin24/Magnetic-tile-defect-datasets. (the name ends in a dot).
"""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import archfront, check, data_file, finish, photo_set, seconds_of
from PIL import Image

from archfront import predict
from archfront.datasets.likeness import find_objects

NEW_SHARE = 0.3


def split_by_tile(tiles: Path, folder: Path, seed: int) -> None:
    """Copy the photos of most tiles to `given`, and those of the others to `new`, with no hint of their tiles."""
    truth, rng = pd.read_csv(data_file("tile_groups.csv")), np.random.default_rng(seed)
    for label, photos in truth.groupby("label"):
        new = rng.permutation(photos.tile.unique())[: round(NEW_SHARE * photos.tile.nunique())]
        for photo in photos.itertuples():
            (target := folder / ("new" if photo.tile in new else "given") / label).mkdir(parents=True, exist_ok=True)
            shutil.copy(tiles / photo.file, target)


def on_new_tiles(folder: Path, seed: int, flags: list[str]) -> pd.DataFrame:
    """Search the given tiles, and return each winner's reported figures beside those on the new tiles."""
    run = folder / "run"
    search = archfront(
        "search", "--space", "pretrained", "--data", folder / "given", "--seed", seed, *flags, "--out", run
    )
    winners, summary = pd.read_csv(run / "winners.csv"), json.loads((run / "summary.json").read_text())
    rows = []
    for number, winner in enumerate(winners.to_dict("records"), start=1):
        answers = predict(run / winner["file"], folder / "new")
        truth = answers.file.map(lambda file: Path(file).parent.name)
        recalls = 100 * (is_right := answers["class"] == truth).groupby(truth).mean()
        row = {
            "seed": seed,
            "winner": number,
            "recommended": number == summary["recommended"],
            "seconds": search.seconds,
        }
        row |= {"top1": winner["top1"], "new_top1": 100 * is_right.mean(), "new_balanced": recalls.mean()}
        row |= {"probability": 100 * answers.probability.mean(), "known": 100 * answers.known.mean()}
        for name, wanted in summary["settings"].get("min", {}).items():
            row |= {"is_met": winner[name] >= wanted, "new_recall": recalls[name.removeprefix("recall:")]}
        rows.append(row)
    return pd.DataFrame(rows)


def tiles(source: Path, folder: Path, seeds: int, flags: list[str]) -> None:
    tables = []
    for seed in range(seeds):
        split_by_tile(source, folder / str(seed), seed)
        tables.append(on_new_tiles(folder / str(seed), seed, flags))
        print(tables[-1].round(1).to_string(index=False), flush=True)
    table = pd.concat(tables)
    if "is_met" in table:
        met = table[table.is_met]
        check(f"recall on new tiles of the {len(met)} winners that met it", met.new_recall.mean(), at_least=85)
        return
    for name, rows in (("winner 1", table[table.winner == 1]), ("the recommended", table[table.recommended])):
        label = f"{name}: top-1 of {rows.top1.mean():.1f} reported and {rows.new_top1.mean():.1f} on new tiles, gap"
        check(label, abs(rows.top1.mean() - rows.new_top1.mean()), at_most=4)
        check(f"{name}: balanced accuracy on new tiles (aim 70)", rows.new_balanced.mean(), at_least=55)


def groups() -> None:
    """Time the grouping of random crops of the flowers, in five classes. Decoding files is not timed."""
    with photo_set("flowers") as folder:
        photos = [Image.open(file).convert("RGB") for file in sorted(folder.glob("*/*/*"))]

    def crop(row: int) -> Image.Image:
        photo, (left, top) = photos[row % len(photos)], np.random.default_rng(row).random(2) / 2
        return photo.crop(tuple(np.array([left, top, left + 0.5, top + 0.5]) * np.tile(photo.size, 2)))

    few, many = (seconds_of(find_objects, crop, np.arange(count) % 5) for count in (5000, 50_000))
    check(f"ten times the photos: {many:.0f} s over {few:.0f} s", many / few, at_most=13)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = parser.add_subparsers(dest="part", required=True)
    parts.add_parser("groups")
    on_tiles = parts.add_parser("tiles")
    on_tiles.add_argument("tiles", type=Path)
    on_tiles.add_argument("--seeds", type=int, default=3)
    on_tiles.add_argument("--keep", type=Path)
    on_tiles.add_argument("--flags", default="", help="more flags for the searches")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.part == "groups":
            groups()
        else:
            tiles(arguments.tiles, arguments.keep or Path(scratch), arguments.seeds, arguments.flags.split())
    finish()
