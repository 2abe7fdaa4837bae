"""Batches of transformed images."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch
from PIL.Image import Image
from timm.data import create_transform
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import Compose

from archfront.common.cores import usable_cores
from archfront.common.errors import InputError
from archfront.datasets.images import Images
from archfront.datasets.preprocessing import Preprocessing, fitted, normalised, stretched
from archfront.training.ranks import device, processes_on_this_machine
from archfront.training.recipes import Recipe

Transform = Callable[[Image], torch.Tensor]
Batches = Iterator[tuple[torch.Tensor, torch.Tensor]]

MAX_WORKERS = 12


def scoring_transform(steps: Preprocessing) -> Transform:
    # A partial, unlike a closure, can be sent to a loader's workers.
    return partial(_scoring_input, steps=steps)


def training_transform(steps: Preprocessing, recipe: Recipe, mirrors: bool) -> Transform:
    augment = create_transform(
        steps.size,
        is_training=True,
        scale=(recipe.smallest_crop, 1.0),
        hflip=0.5 if mirrors else 0.0,
        color_jitter=recipe.color_jitter,
        interpolation=steps.interpolation,
        mean=steps.mean,
        std=steps.std,
    )
    # Random crops are nearly square, so they would miss the ends of a long image that is scored whole.
    return Compose([partial(stretched, steps=steps), augment]) if steps.fit == "stretch" else augment


def in_order(images: Images, transform: Transform, batch_size: int) -> Batches:
    rows = range(len(images))
    return batches(images, transform, [rows[start : start + batch_size] for start in rows[::batch_size]])


def batches(images: Images, transform: Transform, plan: Sequence[Sequence[int]]) -> Batches:
    """Images and labels on the device, for each list of rows in `plan`."""
    target = device()
    on_gpu = target.type == "cuda"
    # On a CPU the network itself uses every core.
    workers = min(MAX_WORKERS, usable_cores() // processes_on_this_machine(), len(plan)) if on_gpu else 0
    loader = DataLoader(
        _Transformed(images, transform),
        batch_sampler=[list(rows) for rows in plan],
        num_workers=workers,
        pin_memory=on_gpu,
    )
    try:
        for pixels, labels in loader:
            yield pixels.to(target, memory_format=torch.channels_last, non_blocking=True), labels.to(target)
    except InputError as error:
        # An error from a worker comes with that worker's traceback in front of it.
        raise InputError(str(error).rpartition("InputError: ")[2].strip()) from error


def _scoring_input(image: Image, steps: Preprocessing) -> torch.Tensor:
    return torch.from_numpy(normalised(fitted(image, steps), steps))


class _Transformed(Dataset[tuple[torch.Tensor, int]]):
    def __init__(self, images: Images, transform: Transform) -> None:
        self.images, self.transform = images, transform

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        return self.transform(self.images.open(index)), int(self.images.labels[index])
