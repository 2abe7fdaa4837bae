"""`ram` beside the arena that LiteRT for Microcontrollers needs, and a default search under a board's limits."""

from pathlib import Path

import numpy as np
import pandas as pd
from common import archfront, check, photo_set, run_parts

from archfront import evaluate, score
from archfront.deploy.backends.catalogue import find_backend
from archfront.deploy.spec import untrained
from archfront.pruning.space import Pretrained

# The estimate's constants were fitted to networks of another seed.
NETWORKS, SEED = 40, 7
FLASH, RAM = 500_000, 128_000


def arenas(_folder: Path) -> None:
    space, backend = Pretrained(5, resolutions=Pretrained.microcontroller_resolutions), find_backend("micro")
    genes = space.sample(NETWORKS, np.random.default_rng(SEED))
    needed = np.array(
        [backend.arena_bytes(backend.write(untrained(space.layout(row), row).at("int8"))) for row in genes]
    )
    ratios = score(space.texts(genes), space="pretrained", classes=5, objectives="ram", runtime="micro").ram / needed
    print(
        f"Arenas of {needed.min():,} to {needed.max():,} bytes; ram is {ratios.min():.3f} to {ratios.max():.3f} of them"
    )
    check("The largest error of ram", (ratios - 1).abs().max(), at_most=0.05)


def search(folder: Path) -> None:
    with photo_set("flowers") as photos:
        limits = f"--max=flash={FLASH}", f"--max=ram={RAM}"
        run = archfront(
            "search", "--space=pretrained", "--data", photos, "--runtime=micro", *limits, "--out", folder / "run"
        )
        archfront("export", folder / "run", "--format=micro", "--out", folder / "shipped")
        winners, exported = pd.read_csv(folder / "run/winners.csv"), evaluate(folder / "shipped", data=photos)
    print(f"{run.seconds:.0f} s, {run.gigabytes:.1f} GB")
    print(winners[["arch", "top1", "top1_float32", "flash_measured", "ram", "ram_measured"]].round(1).to_string())
    check("The largest winner's flash", winners.flash_measured.max(), at_most=FLASH)
    check("The largest winner's arena", winners.ram_measured.max(), at_most=RAM)
    check("The export's top-1, off the reported one", abs(exported.top1[0] - winners.top1[0]), at_most=0.01)


if __name__ == "__main__":
    run_parts({"arenas": arenas, "search": search}, __doc__)
