"""Distil the unpruned models into the head of a pruned network.

The teacher is one ridge head on the features of all the unpruned models together. A student learns more from its
scores than from labels, since they also say which classes look alike. For `train --teacher`, see
`training/distillation.py`.
"""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from archfront.common.sizes import mean_side
from archfront.pruning.image_cache import Augmentations
from archfront.pruning.resources import release_freed_memory, thread_map
from archfront.pruning.session import PruningSession
from archfront.training.ridge import Head, fit_head, fit_ridge

MIN_VIEWS, MAX_VIEWS, VIEWS_PER_IMAGE = 600, 1000, 1.2
MIN_TEACHER_RESOLUTION = 160
# A teacher's scores are already smooth, and so need only this share of the ridge penalty that labels do.
STUDENT_PENALTY_SHARE = 0.3


class TeacherTargets(NamedTuple):
    """The teacher's class scores, to which the heads of pruned networks are fitted."""

    views: int
    """The number of augmented views."""
    scores: Tensor
    """A row for each training image, and then for each view."""


def teacher_targets(session: PruningSession, augmentations: Augmentations) -> TeacherTargets:
    """Fit the teacher to the training images and augmented views of them, and return its scores for both."""
    count = len(session.train)
    views = min(MAX_VIEWS, max(MIN_VIEWS, round(VIEWS_PER_IMAGE * count)))
    by_model = thread_map(partial(_teacher_features, session, views, augmentations), session.models)
    features = torch.cat(list(by_model), dim=1)
    release_freed_memory()
    rows = torch.cat([torch.arange(count), torch.arange(views) % count])
    teacher = fit_head(features, session.labelled.take(rows), len(features) / count)
    return TeacherTargets(views, teacher(features))


def fit_student(features: Tensor, teacher_scores: Tensor, views: float) -> Head:
    """Fit a ridge head to a teacher's scores. `features` holds `views` rows for each image."""
    return fit_ridge(features, teacher_scores, STUDENT_PENALTY_SHARE * views)


def _teacher_features(session: PruningSession, views: int, augmentations: Augmentations, model: str) -> Tensor:
    # The teacher sees colour and detail that the student may not.
    scale = max(1, MIN_TEACHER_RESOLUTION / mean_side(session.largest_image[1:]))
    extractor, preprocessing = session.unpruned_extractor(model, session.scaled_image(3, scale))
    plain = session.train.features(extractor, len(session.train), preprocessing)
    return torch.cat([plain, session.train.view_features(extractor, views, preprocessing, augmentations)])
