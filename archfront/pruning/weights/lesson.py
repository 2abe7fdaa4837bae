"""What the whole models, taken together, make of the training photos and of random views of them."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from archfront.common.sizes import mean_side
from archfront.network.layers import Shape
from archfront.pruning.cuts import MOST_POOLED
from archfront.pruning.guide import whole_model
from archfront.pruning.weights.assembly import feature_reader
from archfront.pruning.weights.bench import Bench
from archfront.pruning.weights.photos import Changes
from archfront.pruning.weights.threads import in_threads, release_freed_memory
from archfront.training.ridge import fit_head

FEWEST_VIEWS, MOST_VIEWS, VIEWS_A_PHOTO = 600, 1000, 1.2
SMALLEST_SIDE = 160


class Lesson(NamedTuple):
    """A head learns more from these scores than from labels, since they also say which classes look alike."""

    views: int
    scores: Tensor
    """For each photo, and then for each numbered view."""


def teach(bench: Bench, changes: Changes) -> Lesson:
    photos = bench.photos
    views = min(MOST_VIEWS, max(FEWEST_VIEWS, round(VIEWS_A_PHOTO * len(photos))))
    found = torch.cat(list(in_threads(partial(_features, bench, views, changes), bench.models)), dim=1)
    release_freed_memory()
    labels = photos.labels(len(photos))
    labels = torch.cat([labels, labels[torch.arange(views) % len(photos)]])
    return Lesson(views, fit_head(found, labels, bench.classes, len(found) / len(photos))(found))


def _features(bench: Bench, views: int, changes: Changes, model: str) -> Tensor:
    """A teacher sees colour and detail that its pupil may not."""
    growth = max(1, SMALLEST_SIDE / mean_side(bench.largest[1:]))
    image = Shape(3, *(round(growth * side) for side in bench.largest[1:]))
    cut = whole_model(model, image)._replace(pooled=MOST_POOLED, deviations=True)
    reader, steps = feature_reader(cut, bench.cutter(cut).whole), bench.steps(cut)
    plain = bench.photos.read(reader, len(bench.photos), steps)
    return torch.cat([plain, bench.photos.read_views(reader, views, steps, changes)])
