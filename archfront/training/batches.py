"""Image transforms for training and for scoring, and the data loader."""

import random
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from typing import Any

import torch
from PIL.Image import Image
from timm.data import create_transform
from torch.utils.data import DataLoader, Dataset
from torchvision.transforms import Compose

from archfront.common.errors import InputError
from archfront.common.executors import usable_cores
from archfront.common.sizes import sides
from archfront.datasets.augmentation import Change
from archfront.datasets.images import Data, Images
from archfront.datasets.preprocessing import Preprocessing, fitted, framed, normalised, stretched, to_input_colours
from archfront.training.distributed import device, processes_on_this_machine
from archfront.training.recipes import Recipe

Transform = Callable[[Image], torch.Tensor]
PairedTransform = Callable[[Image], list[torch.Tensor]]
Batches = Iterator[tuple[Any, torch.Tensor]]

MAX_WORKERS = 12
CROP_RATIOS = (3 / 4, 4 / 3)


def scoring_transform(steps: Preprocessing) -> Transform:
    """Return the deterministic transform that is used at inference."""
    # A partial, unlike a closure, can be sent to a loader's workers.
    return partial(_scoring_input, steps=steps)


def allowed_changes(data: Data, recipe: Recipe) -> set[Change]:
    """Return those of the recipe's augmentations that keep an image's class."""
    return data.allowed("mirror", "crop", "colour") if recipe.color_jitter else data.allowed("mirror", "crop")


def training_transform(steps: Preprocessing, recipe: Recipe, changes: Collection[Change]) -> Transform:
    """Return the random augmentation for training, limited to `changes`."""
    augment = _augmentation(steps, steps, recipe, changes)
    # Random crops are nearly square, so they would miss the ends of a long image that is scored whole.
    return Compose([partial(stretched, steps=steps), augment]) if steps.fit == "stretch" else augment


def paired_transform(student: Preprocessing, teacher: Preprocessing, recipe: Recipe, data: Data) -> PairedTransform:
    """Return an augmentation that gives one random view twice: preprocessed for the student, and for the teacher."""
    changes = allowed_changes(data, recipe)
    both = partial(
        _with_same_randomness,
        first=_augmentation(student, student, recipe, changes),
        second=_augmentation(teacher, student, recipe, changes),
    )
    if student.fit != "stretch":
        return both
    scale = max(1, data.image_size / min(sides(student.size)))
    larger = student.model_copy(update={"size": tuple(round(scale * side) for side in sides(student.size))})
    return Compose([partial(stretched, steps=larger), both])


def batches_in_order(images: Images, transform: Transform, batch_size: int) -> Batches:
    """Yield batches of all the images, in order."""
    rows = range(len(images))
    return batches(images, transform, [rows[start : start + batch_size] for start in rows[::batch_size]])


def batches(images: Images, transform: Transform | PairedTransform, plan: Sequence[Sequence[int]]) -> Batches:
    """Yield images and labels on the device for each list of rows in `plan`.

    With a paired transform, the images are a list of two batches.
    """
    target = device()
    on_gpu = target.type == "cuda"
    # On a CPU the network itself uses every core.
    workers = min(MAX_WORKERS, usable_cores() // processes_on_this_machine(), len(plan)) if on_gpu else 0
    loader = DataLoader(
        _ImageDataset(images, transform),
        batch_sampler=[list(rows) for rows in plan],
        num_workers=workers,
        pin_memory=on_gpu,
    )

    def to_device(pixels: torch.Tensor) -> torch.Tensor:
        return pixels.to(target, memory_format=torch.channels_last, non_blocking=True)

    try:
        for pixels, labels in loader:
            yield list(map(to_device, pixels)) if isinstance(pixels, list) else to_device(pixels), labels.to(target)
    except InputError as error:
        # An error from a worker comes with that worker's traceback in front of it.
        raise InputError(str(error).rpartition("InputError: ")[2].strip()) from error


def _augmentation(
    steps: Preprocessing, aspect_from: Preprocessing, recipe: Recipe, changes: Collection[Change]
) -> Transform:
    _, height, width = aspect_from.shape
    augment = create_transform(
        steps.size,
        is_training=True,
        ratio=(CROP_RATIOS[0] * (width / height), CROP_RATIOS[1] * (width / height)),
        scale=(recipe.smallest_crop, 1.0),
        hflip=0.5 if "mirror" in changes else 0.0,
        color_jitter=recipe.color_jitter if "colour" in changes else None,
        interpolation=steps.interpolation,
        mean=steps.mean,
        std=steps.std,
    )
    if "crop" not in changes:
        # timm's first step is its random crop.
        augment.transforms[0] = partial(framed, steps=steps)
    return Compose([partial(to_input_colours, steps=steps), augment])


def _with_same_randomness(image: Image, first: Transform, second: Transform) -> list[torch.Tensor]:
    """Apply two transforms with the same random draws."""
    # timm crops with Python's generator, and flips and jitters with torch's.
    python_state, torch_state = random.getstate(), torch.get_rng_state()
    view = first(image)
    random.setstate(python_state)
    torch.set_rng_state(torch_state)
    return [view, second(image)]


def _scoring_input(image: Image, steps: Preprocessing) -> torch.Tensor:
    return torch.from_numpy(normalised(fitted(image, steps), steps))


class _ImageDataset(Dataset[tuple[Any, int]]):
    """A torch dataset of transformed images and their labels."""

    def __init__(self, images: Images, transform: Transform | PairedTransform) -> None:
        self.images, self.transform = images, transform

    def __getitem__(self, index: int) -> tuple[Any, int]:
        return self.transform(self.images.open(index)), int(self.images.labels[index])
