"""The images that a timed search trains on, their labels, and the order in which they come."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from archfront.datasets.balance import class_weights
from archfront.datasets.images import Images
from archfront.datasets.preprocessing import Preprocessing
from archfront.pruning.fine_tuning import weighted_epoch
from archfront.pruning.image_cache import Augmentations, ImageCache
from archfront.training.distributed import device

BATCH_SIZE = 64
KEPT_CLASSES = 16


class SoftLabels(NamedTuple):
    """Each image's most probable classes. The others share the rest evenly, so memory does not grow with them."""

    classes: Tensor
    probabilities: Tensor

    @classmethod
    def of(cls, probabilities: Tensor) -> "SoftLabels":
        """Keep the largest of [images, classes]."""
        kept, classes = probabilities.cpu().topk(min(KEPT_CLASSES, probabilities.shape[1]), dim=1)
        return cls(classes.int(), kept)

    @classmethod
    def certain(cls, labels: NDArray[np.int64], classes: int) -> "SoftLabels":
        """Give each image's label all of the probability."""
        steps = torch.arange(min(KEPT_CLASSES, classes))
        kept = ((torch.from_numpy(labels)[:, None] + steps) % classes).int()
        return cls(kept, (steps == 0).float().repeat(len(labels), 1))

    def take(self, rows: NDArray[np.intp]) -> "SoftLabels":
        """Return a copy of those of some of the images."""
        return SoftLabels(self.classes[rows], self.probabilities[rows])

    def dense(self, classes: int) -> Tensor:
        """Return [images, classes], on the device."""
        rest = (1 - self.probabilities.sum(dim=1, keepdim=True)).relu() / max(1, classes - KEPT_CLASSES)
        return rest.repeat(1, classes).scatter(1, self.classes.long(), self.probabilities).to(device())


class Phase(NamedTuple):
    """The part of the training schedule that an update is in."""

    preprocessing: Preprocessing
    is_regularised: bool = False
    """Whether images are cropped and residual units skipped at random."""


class Examples:
    """Images with soft labels, in seeded batches in which uneven classes count the same."""

    def __init__(
        self, images: Images, labels: SoftLabels, classes: int, side: int, augmentations: Augmentations, seed: int
    ) -> None:
        """`images` must not have been taken from others, so that the cache's order can be traced to `labels`."""
        self.images, self.classes = ImageCache(images, seed, side, in_memory=0), classes
        assert self.images.images.numbers is not None
        self.labels, self._augmentations, self._seed = labels.take(self.images.images.numbers), augmentations, seed
        self.class_weights = class_weights(images.labels, classes)
        self._epoch: tuple[tuple[int, int], NDArray[np.intp]] | None = None

    def __len__(self) -> int:
        return len(self.images)

    def batch(self, round_number: int, update: int) -> NDArray[np.intp]:
        """Return the rows of one update. They follow from its numbers alone, so a training can go on from any."""
        epochs, places = np.divmod(np.arange(BATCH_SIZE) + update * BATCH_SIZE, len(self))
        return np.concatenate(
            [self._order(round_number, epoch)[places[epochs == epoch]] for epoch in np.unique(epochs)]
        )

    def views(self, rows: NDArray[np.intp], phase: Phase, *key: int) -> Tensor:
        """Return an augmented view of each row. The same `key` gives the same views, at any resolution."""
        rng = np.random.default_rng([self._seed, *key])
        allowed = self._augmentations if phase.is_regularised else self._augmentations - {"crop"}
        return self.images.random_views(rows.tolist(), phase.preprocessing, rng, allowed)

    def _order(self, round_number: int, epoch: int) -> NDArray[np.intp]:
        if not self._epoch or self._epoch[0] != (round_number, epoch):
            rng = np.random.default_rng([self._seed, round_number, epoch])
            self._epoch = (round_number, epoch), weighted_epoch(self.class_weights[self.images.images.labels], rng)
        return self._epoch[1]
