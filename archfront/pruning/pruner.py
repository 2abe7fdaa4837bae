"""Prune a model's weights to any architecture, and repair them without gradient descent.

The repair is feature reconstruction: unit by unit, the projection is refitted by least squares so that the unit's
output on calibration images matches the unpruned model's.
"""

from collections.abc import Callable, Sequence
from functools import partial
from math import prod
from threading import RLock
from typing import Any, NamedTuple

import torch
from torch import Tensor

from archfront.common.sizes import ImageSize, sides
from archfront.datasets.preprocessing import Preprocessing
from archfront.pruning.architecture import PrunedArch
from archfront.pruning.channel_selection import ChannelStatistics, measure_channels, prune_unit, sample_positions
from archfront.pruning.folded import FoldedUnit, UnitWeights, project_and_add, run_layers, with_first_tensors
from archfront.pruning.image_cache import ImageCache, batch_rows, concatenate_batches
from archfront.pruning.resources import LruCache
from archfront.pruning.timm_families import fold_model
from archfront.pruning.units import DROPPED, Unit
from archfront.training.distributed import device

RANKING_RESOLUTION = 128
UNIT_CACHE_BYTES, TARGET_CACHE_BYTES = 100e6, 200e6
CALIBRATION_PIXELS, MIN_CALIBRATION_IMAGES, MAX_CALIBRATION_IMAGES = 80 * 128**2, 32, 192
# The ridge penalty, which pulls towards the projection's own weights, as a share of each channel's variance.
RIDGE_PENALTY = 0.03
MIN_POSITIONS_PER_CHANNEL = 6


class RepairedUnit(NamedTuple):
    """A pruned and repaired unit, or None for a dropped one, and its output on the calibration images."""

    unit: FoldedUnit | None
    output: Tensor

    @property
    def nbytes(self) -> int:
        """The memory that its weights and cached output take."""
        layers = (*self.unit.inner, *self.unit.projection) if self.unit else ()
        return self.output.nbytes + sum(tensor.nbytes for layer in layers for tensor in layer.tensors)


class PrunerCaches:
    """The caches that all the pruners of a search share, so that they also share one limit on memory."""

    def __init__(self) -> None:
        self.units: LruCache[RepairedUnit] = LruCache(UNIT_CACHE_BYTES)
        self.targets: LruCache[list[Tensor]] = LruCache(TARGET_CACHE_BYTES)

    def clear(self) -> None:
        """Empty both caches."""
        self.units.clear()
        self.targets.clear()


class Pruner:
    """The source of pruned weights for one timm model, with either colour or grey input. Threads may share it."""

    def __init__(
        self,
        unpruned: list[FoldedUnit],
        images: ImageCache,
        preprocessing: Callable[[ImageSize], Preprocessing],
        caches: PrunerCaches,
    ) -> None:
        self.unpruned, self.preprocessing = unpruned, preprocessing
        self._images, self._caches = images, caches
        self._statistics: list[ChannelStatistics] = []
        self._lock = RLock()

    def prune(self, arch: PrunedArch) -> UnitWeights:
        """Return an architecture's weights. Every unit from the first pruned one onwards is repaired."""
        pruned = [index for index, config in enumerate(arch.configs) if config != arch.units[index].unpruned]
        if not pruned:
            return self.unpruned[: len(arch.configs)]
        weights, x, last = [], None, len(arch.configs) - 1
        for index in range(last):
            if (repaired := self._caches.units.get(arch.prefix(index))) is None:
                x = self._calibration_images(arch.resolution) if x is None else x
                repaired = self._repaired_unit(arch, index, x, needs_repair=index >= pruned[0])
                self._caches.units.put(arch.prefix(index), repaired, repaired.nbytes)
            weights.append(repaired.unit)
            x = repaired.output
        # The head reads the last unit's inner channels, so its projection needs no repair.
        return [*weights, self._pruned_unit(arch, last)]

    def _repaired_unit(self, arch: PrunedArch, index: int, x: Tensor, *, needs_repair: bool) -> RepairedUnit:
        if arch.configs[index].width == DROPPED:
            return RepairedUnit(None, x)
        unit = self._pruned_unit(arch, index)
        inner = _run_inner(unit, x, arch.resolution)
        if needs_repair and unit.projection:
            error = self._targets(arch)[index] - sample_positions(project_and_add(unit, x, inner))
            unit = repair_projection(unit, sample_positions(inner), error)
        return RepairedUnit(unit, run_layers(unit.after, project_and_add(unit, x, inner)))

    def _pruned_unit(self, arch: PrunedArch, index: int) -> FoldedUnit:
        unit, config = arch.units[index], arch.configs[index]
        if config == unit.unpruned:
            return self.unpruned[index]
        return prune_unit(unit, self.unpruned[index], config, self._channel_statistics(arch.units)[index])

    def _calibration_images(self, size: ImageSize) -> Tensor:
        """Return random views of the images. A repair fitted to the pixels that are scored would score too high."""
        count = min(MAX_CALIBRATION_IMAGES, max(MIN_CALIBRATION_IMAGES, CALIBRATION_PIXELS // prod(sides(size))))
        return self._images.calibration_views(count, self.preprocessing(size))

    def _targets(self, arch: PrunedArch) -> list[Tensor]:
        """Return each unit's output in the unpruned model, at sampled positions and in float16 to save memory."""
        key = arch.model, arch.image
        with self._lock:
            if (targets := self._caches.targets.get(key)) is None:
                x, targets = self._calibration_images(arch.resolution), []
                for unit in self.unpruned:
                    x = project_and_add(unit, x, _run_inner(unit, x, arch.resolution))
                    targets.append(sample_positions(x).half())
                    x = run_layers(unit.after, x)
                self._caches.targets.put(key, targets, sum(target.nbytes for target in targets))
            return targets

    def _channel_statistics(self, units: tuple[Unit, ...]) -> list[ChannelStatistics]:
        with self._lock:
            if not self._statistics:
                x, by_unit = self._calibration_images(RANKING_RESOLUTION), []
                for unit, unpruned in zip(units, self.unpruned, strict=True):
                    statistics, inner = measure_channels(unit, unpruned, x)
                    by_unit.append(statistics)
                    x = run_layers(unpruned.after, project_and_add(unpruned, x, inner))
                self._statistics = by_unit
            return self._statistics


def create_pruners(
    name: str,
    model: Any,
    images: ImageCache,
    preprocessing: Callable[[int, ImageSize], Preprocessing],
    caches: PrunerCaches,
) -> dict[int, Pruner]:
    """Return a timm model's pruners by their number of input channels, which `preprocessing` takes with a size."""
    stem, *blocks = (unit.to(device()) for unit in fold_model(name, model))
    stems = {3: stem, 1: _grey_stem(stem, model.pretrained_cfg["mean"], model.pretrained_cfg["std"])}
    return {
        channels: Pruner([first, *blocks], images, partial(preprocessing, channels), caches)
        for channels, first in stems.items()
    }


def repair_projection(unit: FoldedUnit, inner: Tensor, error: Tensor) -> FoldedUnit:
    """Correct a unit's projection by ridge regression of its output's `error` on its `inner` channels.

    Both are [positions, channels].
    """
    mean, mean_error = inner.mean(dim=0), error.mean(dim=0)
    inner = inner - mean
    gram = inner.T @ inner
    diagonal = gram.diagonal()
    # With few positions for each channel the fit would overfit, so the penalty grows.
    penalty = RIDGE_PENALTY * max(1, MIN_POSITIONS_PER_CHANNEL * inner.shape[1] / len(inner)) ** 2
    diagonal += penalty * (diagonal + 0.1 * diagonal.mean() + 1e-12)
    correction = torch.cholesky_solve(inner.T @ (error - mean_error), torch.linalg.cholesky(gram)).T
    weight, bias = unit.projection[0].tensors
    weight, centre = weight.clone(), weight.shape[-1] // 2
    weight[:, :, centre, centre] += correction
    return unit._replace(projection=with_first_tensors(unit.projection, weight, bias + mean_error - correction @ mean))


def _run_inner(unit: FoldedUnit, x: Tensor, size: ImageSize) -> Tensor:
    batches = (run_layers(unit.inner, x[rows.start : rows.stop]) for rows in batch_rows(len(x), size))
    return concatenate_batches(batches, len(x))


def _grey_stem(stem: FoldedUnit, mean: Sequence[float], std: Sequence[float]) -> FoldedUnit:
    """Convert a stem to take one channel, normalised by the averages of `mean` and `std`, for three equal ones."""
    weight, bias = stem.inner[0].tensors
    means, stds = weight.new_tensor(mean), weight.new_tensor(std)
    bias = bias + weight.sum((2, 3)) @ ((means.mean() - means) / stds)
    weight = (weight * (stds.mean() / stds)[:, None, None]).sum(dim=1, keepdim=True)
    return stem._replace(inner=with_first_tensors(stem.inner, weight, bias))
