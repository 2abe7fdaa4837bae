"""The repaired weights of any cut of one model, without a gradient."""

from collections.abc import Callable
from math import prod
from threading import RLock
from typing import NamedTuple

from torch import Tensor

from archfront.common.sizes import ImageSize, sides
from archfront.datasets.preprocessing import Preprocessing
from archfront.pruning.cuts import Cut
from archfront.pruning.timm_reader import WeightedUnit
from archfront.pruning.units import DROPPED, Unit
from archfront.pruning.weights.photos import Photos, batch_rows, gathered
from archfront.pruning.weights.pieces import Chain, joined, run
from archfront.pruning.weights.recent import Recent
from archfront.pruning.weights.surgery import Channels, repaired, sampled_rows, survey, trimmed

ORDERING_SIZE = 128
REPAIR_BYTES, TARGET_BYTES = 100e6, 200e6
# Repairs are fitted on about this many pixels of images.
PIXELS, FEWEST_IMAGES, MOST_IMAGES = 80 * 128**2, 32, 192


class Repaired(NamedTuple):
    """A repaired unit, and what it gives for the images that repairs are fitted on."""

    unit: WeightedUnit | None
    output: Tensor


class Caches:
    """What the cutters of one search remember, within bounds that they share."""

    def __init__(self) -> None:
        self.repairs: Recent[Repaired] = Recent(REPAIR_BYTES)
        self.targets: Recent[list[Tensor]] = Recent(TARGET_BYTES)

    def clear(self) -> None:
        self.repairs.clear()
        self.targets.clear()


def prefix(cut: Cut, place: int) -> tuple[object, ...]:
    """Equal for cuts that compute the same up to and including this unit."""
    return cut.model, cut.image, cut.trims[: place + 1]


class Cutter:
    def __init__(
        self,
        whole: list[WeightedUnit],
        photos: Photos,
        steps: Callable[[ImageSize], Preprocessing],
        caches: Caches,
    ) -> None:
        self.whole, self.photos, self.steps, self._caches = whole, photos, steps, caches
        self._channels: list[Channels] = []
        self._lock = RLock()

    def chain(self, cut: Cut) -> Chain:
        """Units are the model's own until the first change, and each one after it is repaired."""
        changes = [place for place, trim in enumerate(cut.trims) if trim != cut.units[place].whole]
        if not changes:
            return self.whole[: len(cut.trims)]
        chain, x = [], None
        for place in range(len(cut.trims) - 1):
            if (done := self._caches.repairs.get(prefix(cut, place))) is None:
                x = self._images(cut.resolution) if x is None else x
                done = self._repair(cut, place, x, needs_repair=place >= changes[0])
                self._caches.repairs.put(prefix(cut, place), done, _bytes_of(done))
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
        if trim == unit.whole:
            return self.whole[place]
        return trimmed(unit, self.whole[place], trim, self._channels_of(cut.units)[place])

    def _images(self, size: ImageSize) -> Tensor:
        """Random views: a repair that had seen the very pixels that are scored would look better than it is."""
        count = min(MOST_IMAGES, max(FEWEST_IMAGES, PIXELS // prod(sides(size))))
        return self.photos.fixed_views(count, self.steps(size))

    def _targets_at(self, size: ImageSize) -> list[Tensor]:
        """Sampled rows of what each unit of the whole model gives, in half precision to save memory."""
        with self._lock:
            if (targets := self._caches.targets.get((id(self), size))) is None:
                x, targets = self._images(size), []
                for unit in self.whole:
                    x = joined(unit, x, _inner(unit, x, size))
                    targets.append(sampled_rows(x).half())
                    x = run(unit.after, x)
                self._caches.targets.put((id(self), size), targets, sum(each.nbytes for each in targets))
            return targets

    def _channels_of(self, units: tuple[Unit, ...]) -> list[Channels]:
        with self._lock:
            if not self._channels:
                x, found = self._images(ORDERING_SIZE), []
                for unit, whole in zip(units, self.whole, strict=True):
                    channels, inner = survey(unit, whole, x)
                    found.append(channels)
                    x = run(whole.after, joined(whole, x, inner))
                self._channels = found
            return self._channels


def _inner(unit: WeightedUnit, x: Tensor, size: ImageSize) -> Tensor:
    return gathered((run(unit.inner, x[rows.start : rows.stop]) for rows in batch_rows(len(x), size)), len(x))


def _bytes_of(done: Repaired) -> int:
    pieces = (*done.unit.inner, *done.unit.projection) if done.unit else ()
    return done.output.nbytes + sum(tensor.nbytes for piece in pieces for tensor in piece.tensors)
