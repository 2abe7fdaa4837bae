"""Does the reported accuracy hold on new objects, rare classes and strangers, and how does finding groups scale?

python benchmarks/accuracy.py tiles CLONE [--seeds 3] [--keep DIR] [--flags '--min recall:MT_Crack=90']
python benchmarks/accuracy.py groups    # 5,000 and 50,000 photos, on an idle machine

CLONE is a clone of the set's repository on GitHub:
  tiles      abin24/Magnetic-tile-defect-datasets. (the name ends in a dot)
  turntable  chenchkx/ETH-80
  coffee     esgario/lara2018
  solar      zae-bayern/elpv-dataset
"""

import argparse
import json
import shutil
import string
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import archfront, check, data_file, finish, photo_set, seconds_of
from PIL import Image

from archfront import predict
from archfront.datasets.likeness import find_objects

NEW_SHARE = 0.3


def tiles(clone: Path) -> pd.DataFrame:
    truth = pd.read_csv(data_file("tile_groups.csv"))
    return pd.DataFrame({"file": clone / truth.file, "label": truth.label, "object": truth.tile})


def turntable(clone: Path) -> pd.DataFrame:
    """List the 16 level views of each of ETH-80's objects."""
    files = sorted(clone.glob("*/*/*-090-???.png"))
    objects = pd.Series([file.name.split("-")[0] for file in files])
    return pd.DataFrame({"file": files, "label": objects.str.rstrip(string.digits), "object": objects})


def coffee(clone: Path) -> pd.DataFrame:
    """List every second crop of a symptom. Its name starts with its leaf's number."""
    files = sorted(clone.glob("classification/dataset/symptom/*/*/*.jpg"))[::2]
    return pd.DataFrame(
        [{"file": file, "label": file.parent.name, "object": file.stem.split("_")[0]} for file in files]
    )


def solar(clone: Path) -> pd.DataFrame:
    """List every second solar cell, each as its own object, labelled by its chance of a defect."""
    folder = clone / "src/elpv_dataset/data"
    cells = pd.read_csv(folder / "labels.csv", sep=r"\s+", names=["file", "chance", "kind"])[::2]
    return pd.DataFrame({"file": folder / cells.file, "label": cells.chance.map("{:.2f}".format), "object": cells.file})


SETS = {"tiles": tiles, "turntable": turntable, "coffee": coffee, "solar": solar}


def split_by_object(photos: pd.DataFrame, folder: Path, seed: int) -> None:
    """Copy the photos of most objects to `given`, and those of the others to `new`, with no table of their objects."""
    rng = np.random.default_rng(seed)
    for label, of_class in photos.groupby("label"):
        new = rng.permutation(of_class.object.unique())[: round(NEW_SHARE * of_class.object.nunique())]
        for photo in of_class.itertuples():
            (target := folder / ("new" if photo.object in new else "given") / label).mkdir(parents=True, exist_ok=True)
            shutil.copy(photo.file, target)


def on_new_objects(folder: Path, strangers: Path, seed: int, flags: list[str]) -> pd.DataFrame:
    """Search the given photos, and return each winner's reported figures beside those on the new ones."""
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
        row["strangers_known"] = 100 * predict(run / winner["file"], strangers).known.mean()
        for name, wanted in summary["settings"].get("min", {}).items():
            row |= {"is_met": winner[name] >= wanted, "new_recall": recalls[name.removeprefix("recall:")]}
        rows.append(row)
    return pd.DataFrame(rows)


def check_accuracy(photos: pd.DataFrame, folder: Path, seeds: int, flags: list[str]) -> None:
    tables = []
    with photo_set("trash") as trash:
        for seed in range(seeds):
            split_by_object(photos, folder / str(seed), seed)
            tables.append(on_new_objects(folder / str(seed), trash / "test", seed, flags))
            print(tables[-1].round(1).to_string(index=False), flush=True)
    table = pd.concat(tables)
    if "is_met" in table:
        met = table[table.is_met]
        check(f"recall on new objects of the {len(met)} winners that met it", met.new_recall.mean(), at_least=85)
        return
    for name, rows in (("winner 1", table[table.winner == 1]), ("the recommended", table[table.recommended])):
        label = f"{name}: top-1 of {rows.top1.mean():.1f} reported and {rows.new_top1.mean():.1f} on new objects, gap"
        check(label, abs(rows.top1.mean() - rows.new_top1.mean()), at_most=4)
        check(f"{name}: balanced accuracy on new objects (aim 70)", rows.new_balanced.mean(), at_least=55)
        check(f"{name}: photos of trash that are known, %", rows.strangers_known.mean(), at_most=10)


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
    for name in SETS:
        on_set = parts.add_parser(name)
        on_set.add_argument("clone", type=Path)
        on_set.add_argument("--seeds", type=int, default=3)
        on_set.add_argument("--keep", type=Path)
        on_set.add_argument("--flags", default="", help="more flags for the searches")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if arguments.part == "groups":
            groups()
        else:
            photos = SETS[arguments.part](arguments.clone)
            check_accuracy(photos, arguments.keep or Path(scratch), arguments.seeds, arguments.flags.split())
    finish()
