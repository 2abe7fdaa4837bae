"""Let a strong model, fitted to the few labels, label a folder of photos."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import ceil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.functional import normalize

from archfront.common.errors import InputError
from archfront.common.messages import log, progress
from archfront.datasets.images import Data, Images
from archfront.datasets.preprocessing import Preprocessing, fitted
from archfront.datasets.unlabelled import decodable, new_photos, repeats_test, unlabelled_files
from archfront.pruning.image_cache import FeatureExtractor, to_input
from archfront.pruning.resources import image_map, thread_map, training_dtype
from archfront.pruning.timed.examples import SoftLabels
from archfront.pruning.timed.self_training import self_trained_head
from archfront.store.records import ScoredTeacher
from archfront.training.checkpoints import load_checkpoint, save_checkpoint
from archfront.training.distributed import device
from archfront.training.familiarity import known_threshold
from archfront.training.ridge import Head, labelled
from archfront.weights.timm_teacher import feature_network, pretrained_model

DEFAULT_TEACHER = "timm:vit_small_patch14_dinov2.lvd142m"
MAX_LABELLED, TEST_IMAGES, BATCH_SIZE = 2000, 500, 12
CHUNK = 2000
"""The most photos that one head is self-trained on, which bounds the memory."""
SHARES = (2 / 3, 1 / 3)
"""How much the teacher's features count, and the student's."""

Reader = tuple[FeatureExtractor, Preprocessing]
"""A model that gives features, with the preprocessing that it needs."""


class TeacherLabels(NamedTuple):
    """The photos that a teacher labelled, its probabilities for them, and its own accuracy."""

    photos: Images
    labels: SoftLabels
    teacher: ScoredTeacher

    def save(self, path: Path) -> None:
        """Write them as a checkpoint."""
        photos = {"files": self.photos.sources.tolist(), "digests": self.photos.contents}
        save_checkpoint(path, photos | {"labels": list(self.labels), "teacher": self.teacher.model_dump()})

    @classmethod
    def load(cls, path: Path, data: Data) -> "TeacherLabels":
        """Read what `save` wrote. Raises InputError if the photos are no longer there."""
        state = load_checkpoint(path)
        if gone := next((file for file in state["files"] if not Path(file).exists()), None):
            raise InputError(f"the unlabelled photo {gone} is gone, and the run trains on it: put it back")
        labels = SoftLabels(*state["labels"])
        classes = labels.classes[:, 0].long().numpy()
        files, digests = np.array(state["files"], dtype=object), np.array(state["digests"])
        photos = Images(files, classes, digests=digests, levels=data.test.levels)
        return cls(photos, labels, ScoredTeacher(**state["teacher"]))


def label_photos(
    folder: str, name: str | None, student: Reader, data: Data, count_for: Callable[[float], int]
) -> TeacherLabels:
    """Label the photos that are new, show one of the classes, and repeat no test image.

    The head reads the pretrained `student`'s features beside the teacher's, since either may suit the photos better.
    `count_for` says how many photos to read, given the seconds that one takes.
    """
    name, files = name or DEFAULT_TEACHER, unlabelled_files(folder)
    readers = [_teacher_reader(name, data), student]
    train, test = data.train.sample(MAX_LABELLED, data.seed), data.test.sample(TEST_IMAGES, data.seed)
    began, known = time.monotonic(), _features(readers, train)
    seconds, own = (time.monotonic() - began) / len(train), labelled(train, len(data.classes), device())

    new = new_photos(files, data)
    photos = decodable(new.take(np.arange(min(len(new), count_for(seconds)))))
    if not len(photos):
        raise InputError(f"--unlabelled is {folder}, which holds no readable photo that is not in the data set")

    def label(rows: NDArray[np.intp]) -> tuple[Head, SoftLabels, Tensor]:
        features = _features(readers, photos.take(rows))
        is_stranger = _are_strangers(features[0], known[0], own.groups)
        together = [torch.cat([first, then[~is_stranger]]) for first, then in zip(known, features, strict=True)]
        head = self_trained_head(together, SHARES, own)
        return head, SoftLabels.of(head(torch.cat(features, dim=1)).softmax(dim=1)), is_stranger

    heads, parts, strangers = zip(
        *map(label, np.array_split(range(len(photos)), ceil(len(photos) / CHUNK))), strict=True
    )
    labels, is_stranger = SoftLabels(*map(torch.cat, zip(*parts, strict=True))), torch.cat(strangers).cpu().numpy()
    predicted = heads[0](torch.cat(_features(readers, test), dim=1)).argmax(dim=1)
    top1 = 100 * float(np.mean(predicted.cpu().numpy() == test.labels))
    photos = replace(photos, labels=labels.classes[:, 0].long().numpy())
    is_repeat = repeats_test(photos, data)
    kept = np.flatnonzero(~(is_stranger | is_repeat))
    log.info(
        "Of %d unlabelled photos, %d were new and %d were read. Of those, %d seem to show none of the classes, and "
        "%d to repeat a test image; the other %d are used.",
        *(len(files), len(new), len(photos), (is_stranger & ~is_repeat).sum(), is_repeat.sum(), len(kept)),
    )
    scored = ScoredTeacher(
        name=name, top1=top1, images=len(test), objects=test.effective_count, found=len(files), used=len(kept)
    )
    return TeacherLabels(photos.take(kept), labels.take(kept), scored)


def _teacher_reader(name: str, data: Data) -> Reader:
    network, preprocessing = feature_network(pretrained_model(name), data)
    network, dtype = network.to(device()).eval(), training_dtype()

    def extract(images: Tensor) -> Tensor:
        with torch.autocast(device().type, torch.bfloat16, enabled=dtype == torch.bfloat16):
            return network(images).float()

    return extract, preprocessing


def _features(readers: Sequence[Reader], images: Images) -> list[Tensor]:
    """Return each reader's features of the images, which are decoded once."""

    def read(start: int) -> list[Tensor]:
        opened = image_map(images.open, range(len(images))[start : start + BATCH_SIZE])
        return [
            extractor(to_input(np.stack(image_map(partial(fitted, steps=steps), opened)), steps))
            for extractor, steps in readers
        ]

    batches = []
    with progress("Extracting features", len(images)) as advance:
        for batch in thread_map(read, range(0, len(images), BATCH_SIZE)):
            batches.append(batch)
            advance(len(batch[0]))
    return list(map(torch.cat, zip(*batches, strict=True)))


def _are_strangers(features: Tensor, known: Tensor, groups: Tensor) -> Tensor:
    """Tell which photos are further from every labelled image than those nearly always are from another object's."""
    mean = known.mean(dim=0)
    known = normalize(known - mean)
    among_known = (known @ known.T).masked_fill(groups[:, None] == groups, -1).amax(dim=1)
    nearest = (normalize(features - mean) @ known.T).amax(dim=1)
    return nearest < known_threshold(among_known)
