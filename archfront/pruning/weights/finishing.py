"""From a cut to a network that can be shipped: a head on all the training images, and fine-tuning if it helps."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from archfront.datasets.images import Images
from archfront.datasets.preprocessing import Preprocessing, fitted
from archfront.pruning.cuts import Cut, layout_of
from archfront.pruning.weights.assembly import feature_reader
from archfront.pruning.weights.bench import Bench
from archfront.pruning.weights.lesson import teach
from archfront.pruning.weights.photos import KEPT, Changes, as_input, batch_rows
from archfront.pruning.weights.pieces import Chain
from archfront.pruning.weights.threads import in_threads
from archfront.pruning.weights.tuning import BATCH_SIZE, Tuning, learns, update_work
from archfront.training.accuracy import Accuracy, accuracy_of, answers_of
from archfront.training.ridge import Head, calibrating_factor, fit_head, fit_to_teacher, left_out_scores, smoothed_top1

MOST_IMAGES = 6000
HELD_OUT_SHARE = 0.2
# Each network is tuned for the same work, a few seconds of one core. It is counted and not timed, so that it repeats.
WORK = 1.4e11
MOST_EPOCHS = 30


class Fitted(NamedTuple):
    cut: Cut
    chain: Chain
    head: Head
    updates: int
    """Of fine-tuning."""


class _Candidate(NamedTuple):
    cut: Cut
    chain: Chain
    updates: int
    reader: Callable[[Tensor], Tensor]
    plain: Tensor
    """Its features of the training images."""


class CutFinisher:
    def __init__(self, bench: Bench, changes: Changes, seed: int) -> None:
        self.bench, self.changes, self.seed = bench, changes, seed
        self.count = min(len(bench.photos), MOST_IMAGES)
        self.labels = bench.photos.labels(self.count)
        # The photos' order keeps each class in its share, and has one of each at its start.
        learned = self.count if bench.validation else self.count - round(HELD_OUT_SHARE * self.count)
        self.learned = max(learned, len(self.labels.unique()))
        # A larger set has labels enough.
        self.lesson = teach(bench, changes) if self.count <= KEPT else None

    def frozen(self, cut: Cut) -> Fitted:
        return self._with_head(self._candidate(cut, self.bench.cutter(cut).chain(cut), 0))

    def epochs(self, fitted: Fitted) -> int:
        """Return the whole epochs of its fine-tuning, and at least one if it had any."""
        return fitted.updates and max(1, fitted.updates * BATCH_SIZE // self.learned)

    def versions(self, cut: Cut, epochs: int | None, *, both: bool) -> list[Fitted]:
        """The frozen network or the tuned one, whichever held-out images prefer; or else `both`, in that order."""
        candidates = [frozen := self._candidate(cut, self.bench.cutter(cut).chain(cut), 0)]
        if (updates := self._updates(cut, epochs)) and (self.bench.validation or self.learned < self.count):
            steps = self.bench.steps(cut)
            tuning = Tuning(self.bench.photos, np.arange(self.learned), steps, self.changes, self.seed)
            head = self._learned_head(frozen.plain).scaled(self._factor(frozen.plain[: self.learned]) / 2)
            tuned = self._candidate(cut, tuning(cut, frozen.chain, head, updates), updates)
            if tuned.plain.isfinite().all():
                candidates.append(tuned)
        if not both and len(candidates) > 1:
            candidates = [max(candidates, key=lambda each: smoothed_top1(*self._held_out_scores(each)))]
        return list(map(self._with_head, candidates))

    def test(self, networks: Sequence[Fitted], images: Images) -> list[Accuracy]:
        """From the files themselves, as `predict` will see them. Each is decoded once for each resolution."""
        scores: dict[int, Accuracy] = {}
        framings = [self.bench.steps(each.cut) for each in networks]
        for steps in dict.fromkeys(framings):
            places = [place for place, own in enumerate(framings) if own == steps]
            readers = list(in_threads(lambda place: feature_reader(*networks[place][:2]), places))
            scoring = partial(_answers, images, steps, readers, [networks[place].head for place in places])
            answers = torch.cat(list(in_threads(scoring, batch_rows(len(images), steps.size))), dim=1)
            scores |= {place: accuracy_of(own, images.labels) for place, own in zip(places, answers, strict=True)}
        return [scores[place] for place in range(len(networks))]

    def _updates(self, cut: Cut, epochs: int | None) -> int:
        blocks = [block for step in layout_of(cut, None).steps for block in step.options if block]
        layers = [each for block in blocks for each in block.layers]
        if not any(learns(*each) for each in layers):
            return 0
        if epochs is not None:
            return -(-epochs * self.learned // BATCH_SIZE)
        return max(1, int(min(WORK / update_work(layers), MOST_EPOCHS * self.learned / BATCH_SIZE)))

    def _candidate(self, cut: Cut, chain: Chain, updates: int) -> _Candidate:
        reader = feature_reader(cut, chain)
        plain = self.bench.photos.read(reader, self.count, self.bench.steps(cut))
        return _Candidate(cut, chain, updates, reader, plain)

    def _learned_head(self, plain: Tensor) -> Head:
        return fit_head(plain[: self.learned], self.labels[: self.learned], self.bench.classes)

    def _held_out_scores(self, candidate: _Candidate) -> tuple[Tensor, Tensor]:
        cut, _, _, reader, plain = candidate
        if not (validation := self.bench.validation):
            return self._learned_head(plain)(plain[self.learned :]), self.labels[self.learned :]
        count, steps = self.bench.searched[1], self.bench.steps(cut)
        return self._learned_head(plain)(validation.read(reader, count, steps)), validation.labels(count)

    def _factor(self, plain: Tensor) -> float:
        labels = self.labels[: min(len(plain), KEPT)]
        return calibrating_factor(left_out_scores(plain[:KEPT], labels, self.bench.classes), labels)

    def _with_head(self, candidate: _Candidate) -> Fitted:
        cut, chain, updates, reader, plain = candidate
        if self.lesson:
            views = self.bench.photos.read_views(reader, self.lesson.views, self.bench.steps(cut), self.changes)
            head = fit_to_teacher(torch.cat([plain, views]), self.lesson.scores, 1 + len(views) / len(plain))
        else:
            head = fit_head(plain, self.labels, self.bench.classes)
        # Tuned features have seen the images that leave-one-out would score.
        factor = calibrating_factor(*self._held_out_scores(candidate)) if updates else self._factor(plain)
        return Fitted(cut, chain, head.scaled(factor), updates)


def _answers(
    images: Images,
    steps: Preprocessing,
    readers: Sequence[Callable[[Tensor], Tensor]],
    heads: Sequence[Head],
    rows: range,
) -> Tensor:
    pixels = as_input(np.stack([fitted(images.open(row), steps) for row in rows]), steps).contiguous()
    labels = torch.from_numpy(images.labels[rows])
    return torch.stack(
        [answers_of(head(read(pixels)).cpu(), labels) for read, head in zip(readers, heads, strict=True)]
    )
