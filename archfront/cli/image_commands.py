"""The commands that read a user's images."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import archfront
from archfront.cli import options as o
from archfront.cli.printing import print_frame


def data(
    folder: Annotated[str, Argument(help="A folder of images, or a CSV or list of files and labels.")],
    seed: Annotated[int, Option(help="The seed of the split.", metavar="N")] = 0,
    files: Annotated[bool, Option("--files", help="List every image with its class and split.")] = False,
    imagenet: o.ImageNet = None,
) -> None:
    """Show what is understood of a folder: classes, splits, skipped files and duplicates."""
    print_frame(archfront.data(folder, seed=seed, files=files, imagenet=imagenet))


def predict(
    model: Annotated[Path, Argument(help="A winner's or an export's network file, with its card beside it.")],
    images: Annotated[list[Path], Argument(help="Images, or folders of them.")],
) -> None:
    """Classify images with a trained network."""
    print_frame(archfront.predict(model, images))
