"""The accuracy of pruned networks: the smoothed top-1 that a search ranks by, and the true one on test images."""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from archfront.common.messages import progress
from archfront.datasets.images import Images
from archfront.datasets.preprocessing import Preprocessing, fitted
from archfront.pruning.image_cache import FeatureExtractor, to_input
from archfront.pruning.resources import image_map, release_freed_memory, thread_map
from archfront.training.accuracy import Accuracy, accuracy_from_summary, summarise_logits
from archfront.training.decision import fit_decision, margins_of
from archfront.training.ridge import Labelled

# The small answers lie between the large buffers, whose memory would otherwise pile up over thousands of images.
BATCHES_PER_RELEASE = 50


class _Head(Protocol):
    def __call__(self, features: Tensor) -> Tensor: ...


class Pipeline(NamedTuple):
    """The three steps from an image to a pruned network's logits."""

    preprocessing: Preprocessing
    extractor: FeatureExtractor
    head: _Head


def smoothed_top1(scores: Tensor, labels: Tensor) -> float:
    """Estimate top-1, in percent, as if the true class's margin over the best other class were normally distributed.

    On a few hundred images this ranks networks with less noise than the count of correct answers.
    """
    return _share_above_zero(margins_of(scores, labels))


class SearchScores(NamedTuple):
    """A network's smoothed accuracies on held-out images, in percent."""

    top1: float
    """The mean of the recalls, if the classes are uneven."""
    recalls: list[float]
    """One for each class; NaN for a class without images."""


def search_scores(scores: Tensor, images: Labelled, min_recall: Mapping[int, float]) -> SearchScores:
    """Return the smoothed accuracies of a head's held-out scores, under the decision rule that it would get."""
    if images.is_weighted or min_recall:
        scores = fit_decision(scores, images, min_recall)(scores)
    margins = margins_of(scores, images.labels)
    recalls = [_share_above_zero(margins[images.labels == label]) for label in range(scores.shape[1])]
    return SearchScores(float(np.nanmean(recalls)) if images.is_weighted else _share_above_zero(margins), recalls)


def _share_above_zero(margins: Tensor) -> float:
    if not len(margins):
        return np.nan
    return 100 * float(torch.special.ndtr(margins.double().mean() / (margins.double().std(correction=0) + 1e-9)))


def score_pipelines(pipelines: Sequence[Pipeline], images: Images, batches: Iterable[range]) -> list[Accuracy]:
    """Score networks on `images`, which `batches` divides into jobs. Each file is decoded once, as `predict` does."""
    answers = []
    with progress("Scoring", len(images)) as advance:
        for batch in thread_map(partial(_answers, pipelines, images), batches):
            answers.append(batch)
            advance(batch.shape[1])
            if not len(answers) % BATCHES_PER_RELEASE:
                release_freed_memory()
    return [accuracy_from_summary(network_answers, images.labels) for network_answers in torch.cat(answers, dim=1)]


def _answers(pipelines: Sequence[Pipeline], images: Images, rows: range) -> Tensor:
    preprocessings = list(dict.fromkeys(pipeline.preprocessing for pipeline in pipelines))

    def pixels(row: int) -> list[NDArray[np.uint8]]:
        image = images.open(row)
        return [fitted(image, preprocessing) for preprocessing in preprocessings]

    batches = zip(preprocessings, zip(*image_map(pixels, rows), strict=True), strict=True)
    # ONNX Runtime takes contiguous NCHW, so the networks share one such copy.
    inputs = {key: to_input(np.stack(batch), key).contiguous() for key, batch in batches}
    labels = torch.from_numpy(images.labels[rows])
    logits = (head(extractor(inputs[preprocessing])) for preprocessing, extractor, head in pipelines)
    return torch.stack([summarise_logits(batch.cpu(), labels) for batch in logits])
