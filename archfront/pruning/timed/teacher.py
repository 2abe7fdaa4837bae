"""Let a strong model, fitted to the few labels, label a folder of photos."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from archfront.common.errors import InputError
from archfront.common.messages import log
from archfront.datasets.images import Data, Images
from archfront.datasets.unlabelled import decodable, new_photos, repeats_test, unlabelled_files
from archfront.pruning.timed.examples import SoftLabels
from archfront.store.records import ScoredTeacher
from archfront.training.accuracy import extract_features
from archfront.training.batches import scoring_transform
from archfront.training.checkpoints import load_checkpoint, save_checkpoint
from archfront.training.familiarity import known_threshold
from archfront.training.ridge import labelled
from archfront.weights.timm_teacher import feature_network, pretrained_model, ridge_classifier

DEFAULT_TEACHER = "timm:vit_small_patch14_dinov2.lvd142m"
MAX_LABELLED, TEST_IMAGES, CHUNK = 2000, 500, 1000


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


def label_photos(folder: str, name: str | None, data: Data, count_for: Callable[[float], int]) -> TeacherLabels:
    """Label the photos that are new, show one of the classes, and repeat no test image.

    `count_for` says how many to read, given the seconds that one takes.
    """
    name, files = name or DEFAULT_TEACHER, unlabelled_files(folder)
    network, preprocessing = feature_network(pretrained_model(name), data)

    def features_of(images: Images) -> Tensor:
        return extract_features(network, images, scoring_transform(preprocessing))

    train, test = data.train.sample(MAX_LABELLED, data.seed), data.test.sample(TEST_IMAGES, data.seed)
    began, known = time.monotonic(), features_of(train)
    seconds, own = (time.monotonic() - began) / len(train), labelled(train, len(data.classes), known.device)
    head = ridge_classifier(known, own)[0].requires_grad_(False)
    top1 = 100 * float(np.mean(head(features_of(test)).argmax(dim=1).numpy() == test.labels))

    new = new_photos(files, data)
    photos = decodable(new.take(np.arange(min(len(new), count_for(seconds)))))
    if not len(photos):
        raise InputError(f"--unlabelled is {folder}, which holds no readable photo that is not in the data set")
    features = features_of(photos)
    labels = SoftLabels.of(head(features).softmax(dim=1))
    photos = replace(photos, labels=labels.classes[:, 0].long().numpy())
    is_stranger, is_repeat = _are_strangers(features, known, own.groups), repeats_test(photos, data)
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


def _are_strangers(features: Tensor, known: Tensor, groups: Tensor) -> np.ndarray:
    """Tell which photos are further from every labelled image than those nearly always are from another object's."""
    mean = known.mean(dim=0)
    known = normalize(known - mean)
    among_known = (known @ known.T).masked_fill(groups[:, None] == groups, -1).amax(dim=1)
    nearest = torch.cat([(normalize(part - mean) @ known.T).amax(dim=1) for part in features.split(CHUNK)])
    return (nearest < known_threshold(among_known)).numpy()
