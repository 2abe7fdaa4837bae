"""The repaired weights of any cut of one model, without a gradient."""

from collections.abc import Callable
from threading import RLock
from typing import NamedTuple

import torch
from torch import Tensor

from archfront.datasets.preprocessing import Preprocessing
from archfront.spaces.pretrained.cuts import Cut
from archfront.spaces.pretrained.timm_reader import WeightedUnit
from archfront.spaces.pretrained.units import DROPPED, FULL, Unit
from archfront.weights.pretrained.photos import Photos, batch_rows
from archfront.weights.pretrained.pieces import Chain, joined, run
from archfront.weights.pretrained.recent import Recent
from archfront.weights.pretrained.surgery import channel_order, repaired, sampled_rows, trimmed

ORDERING_SIZE = 128
# Repairs are fitted on about this many pixels of images.
PIXELS, FEWEST_IMAGES, MOST_IMAGES = 96 * 128**2, 48, 256


class Repaired(NamedTuple):
    """A repaired unit, and what it gives for the images that repairs are fitted on."""

    unit: WeightedUnit | None
    output: Tensor


class _Channels(NamedTuple):
    order: Tensor
    means: Tensor | None
    """As they enter squeeze-excite."""


def prefix(cut: Cut, place: int) -> tuple[object, ...]:
    """Equal for cuts that compute the same up to and including this unit."""
    return cut.model, cut.resolution, cut.trims[: place + 1]


class Cutter:
    def __init__(
        self,
        whole: list[WeightedUnit],
        photos: Photos,
        steps: Callable[[int], Preprocessing],
        repairs: Recent[Repaired],
    ) -> None:
        self.whole, self.photos, self.steps, self._repairs = whole, photos, steps, repairs
        self._targets: dict[int, list[Tensor]] = {}
        self._channels: dict[int, _Channels] = {}
        self._lock = RLock()

    def chain(self, cut: Cut) -> Chain:
        """Units are the model's own until the first change, and each one after it is repaired."""
        changes = [place for place, trim in enumerate(cut.trims) if trim != cut.units[place].whole]
        if not changes:
            return self.whole[: len(cut.trims)]
        chain, x = [], None
        for place in range(len(cut.trims) - 1):
            if (done := self._repairs.get(prefix(cut, place))) is None:
                x = self._images(cut.resolution) if x is None else x
                done = self._repair(cut, place, x, needs_repair=place >= changes[0])
                self._repairs.put(prefix(cut, place), done, _bytes_of(done))
            chain.append(done.unit)
            x = done.output
        return [*chain, self._trimmed(cut, len(cut.trims) - 1)]

    def _repair(self, cut: Cut, place: int, x: Tensor, *, needs_repair: bool) -> Repaired:
        if cut.trims[place].quarters == DROPPED:
            return Repaired(None, x)
        unit = self._trimmed(cut, place)
        inner = _inner(unit, x, cut.resolution)
        if needs_repair and unit.projection:
            error = self._targets_at(cut.resolution)[place] - sampled_rows(joined(unit, x, inner))
            unit = repaired(unit, sampled_rows(inner), error)
        return Repaired(unit, run(unit.after, joined(unit, x, inner)))

    def _trimmed(self, cut: Cut, place: int) -> WeightedUnit:
        unit, trim = cut.units[place], cut.trims[place]
        if trim.quarters == FULL:
            return trimmed(unit, self.whole[place], trim, None, None)
        order, means = self._channels_of(cut.units)[place]
        return trimmed(unit, self.whole[place], trim, order[: unit.width(trim.quarters)], means)

    def _images(self, size: int) -> Tensor:
        count = min(len(self.photos), MOST_IMAGES, max(FEWEST_IMAGES, PIXELS // size**2))
        return self.photos.batch(range(count), self.steps(size))

    def _targets_at(self, size: int) -> list[Tensor]:
        """Sampled rows of what each unit of the whole model gives."""
        with self._lock:
            if size not in self._targets:
                x, targets = self._images(size), []
                for unit in self.whole:
                    x = joined(unit, x, _inner(unit, x, size))
                    targets.append(sampled_rows(x))
                    x = run(unit.after, x)
                self._targets[size] = targets
            return self._targets[size]

    def _channels_of(self, units: tuple[Unit, ...]) -> dict[int, _Channels]:
        with self._lock:
            if not self._channels:
                x = self._images(ORDERING_SIZE)
                for place, (unit, whole) in enumerate(zip(units, self.whole, strict=True)):
                    inner = _inner(whole, x, ORDERING_SIZE)
                    if unit.expansion is not None:
                        rows = sampled_rows(inner), sampled_rows(run(whole.projection, inner))
                        means = run(whole.inner[:-1], x).mean((0, 2, 3)) if unit.whole.excites else None
                        self._channels[place] = _Channels(channel_order(*rows, unit.width(FULL - 1)), means)
                    x = run(whole.after, joined(whole, x, inner))
            return self._channels


def _inner(unit: WeightedUnit, x: Tensor, size: int) -> Tensor:
    return torch.cat([run(unit.inner, x[rows.start : rows.stop]) for rows in batch_rows(len(x), size)])


def _bytes_of(done: Repaired) -> int:
    pieces = (*done.unit.inner, *done.unit.projection) if done.unit else ()
    return done.output.nbytes + sum(tensor.nbytes for piece in pieces for tensor in piece.tensors)
