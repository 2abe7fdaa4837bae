"""Find the training checkpoints that earlier releases left unfinished. They were named by a digest of Python reprs."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from archfront.common.files import digest
from archfront.datasets.images import Data
from archfront.migrations.images import Version2Data

RECIPE_FIELDS = (
    *("epochs", "batch_size", "optimizer", "learning_rate", "momentum", "weight_decay", "decays_norms", "epoch_decay"),
    *("clip_norm", "label_smoothing", "auxiliary_weight", "smallest_crop", "color_jitter"),
)


def old_checkpoint(
    folder: Path, genes: list[int], recipe: Mapping[str, Any], origin: str, data: Data, teacher: str | None
) -> Path | None:
    """Return the checkpoint of this very training, if an earlier release left one in `folder`."""
    if not isinstance(data, Version2Data):
        return None
    settings = ", ".join(f"{name}={recipe[name]!r}" for name in RECIPE_FIELDS)
    images, taught = f"{data.name!r}, {data.classes}, {len(data.train)}", f", {teacher!r}" if teacher else ""
    path = folder / f"{digest(f'({genes}, Recipe({settings}), {origin!r}, {images}{taught})')}.pt"
    return path if path.exists() else None
