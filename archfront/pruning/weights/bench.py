"""The models and the images of one search, and all that can be had from them without a gradient."""

from functools import cached_property, partial
from typing import Any, Literal, get_args

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ImageOps
from torch import Tensor

from archfront.common.sizes import ImageSize, mean_side, sides
from archfront.datasets.augmentation import KEPT_SIDE, Change, harmful_changes, probed_count
from archfront.datasets.images import Data
from archfront.datasets.preprocessing import Preprocessing
from archfront.network.layers import Shape
from archfront.pruning.cuts import Cut
from archfront.pruning.guide import whole_model
from archfront.pruning.timm_reader import read_model
from archfront.pruning.weights.assembly import feature_reader
from archfront.pruning.weights.cutter import ORDERING_SIZE, Caches, Cutter
from archfront.pruning.weights.feature_cache import FeatureCache
from archfront.pruning.weights.photos import KEPT, Changes, Photos, as_input, batch_rows
from archfront.pruning.weights.pieces import on_device, with_pieces
from archfront.pruning.weights.surgery import for_grey
from archfront.pruning.weights.threads import in_threads, release_freed_memory
from archfront.training.ridge import fit_head, left_out_scores, smoothed_top1

POOLED_BYTES = 150e6
CROP_SHARE = 0.875
PROBED_SIDE = 96

Fit = Literal["crop", "stretch"]


class Bench:
    """It keeps no reference to the `Data`, and never sees the test images."""

    def __init__(self, models: dict[str, Any], data: Data, largest: Shape) -> None:
        self.classes, self.largest = len(data.classes), largest
        self.is_whole = data.is_small or not data.may_lose_rim
        self.models = list(models)
        side = int(max(*largest[1:], 224) / CROP_SHARE)
        self.photos = Photos(data.train, data.seed, side)
        self.validation = data.validation and Photos(data.validation, data.seed, side)
        self._repairs = Caches()
        self._norms: dict[str, tuple[tuple[float, ...], tuple[float, ...]]] = {}
        self._cutters: dict[tuple[str, int], Cutter] = {}
        for name, model in models.items():
            stem, *blocks = (with_pieces(unit, on_device) for unit in read_model(name, model))
            self._norms[name] = mean, std = model.pretrained_cfg["mean"], model.pretrained_cfg["std"]
            for channels, first in {3: stem, 1: for_grey(stem, mean, std)}.items():
                steps = partial(self._steps, name, channels)
                self._cutters[name, channels] = Cutter([first, *blocks], self.photos, steps, self._repairs)

    def cutter(self, cut: Cut) -> Cutter:
        return self._cutters[cut.model, cut.image.channels]

    def steps(self, cut: Cut, fit: Fit | None = None) -> Preprocessing:
        return self._steps(cut.model, cut.image.channels, cut.resolution, fit)

    def _steps(self, model: str, channels: int, size: ImageSize, fit: Fit | None = None) -> Preprocessing:
        fit, (mean, std), (height, width) = fit or self.fit, self._norms[model], sides(size)
        resize = int(height / CROP_SHARE) if fit == "crop" else height
        return Preprocessing(size=height, resize=resize, mean=mean, std=std, fit=fit).for_input(channels, height, width)

    @cached_property
    def fit(self) -> Fit:
        """A crop suits subjects in the middle, and the whole image those that fill it. Cross-validation tells which."""
        if self.is_whole:
            return "stretch"
        model, count = self.models[0], min(len(self.photos), KEPT)
        shrink = ORDERING_SIZE / mean_side(self.largest[1:])
        image = Shape(self.largest.channels, *(round(shrink * side) for side in self.largest[1:]))
        cut = whole_model(model, image)._replace(pooled=4, deviations=True)

        def top1(fit: Fit) -> float:
            reader = feature_reader(cut, self.cutter(cut).whole)
            return self.left_out_top1(self.photos.read(reader, count, self.steps(cut, fit)))

        cropped, stretched = in_threads(top1, get_args(Fit))
        return "stretch" if stretched > cropped else "crop"

    def harmful(self, changes: Changes) -> dict[Change, int]:
        """Probe changes to the images with the first model's features, which see more than patches of pixels do."""
        cut = whole_model(self.models[0], Shape(3, PROBED_SIDE, PROBED_SIDE))._replace(pooled=4, deviations=True)
        reader, steps = feature_reader(cut, self.cutter(cut).whole), self.steps(cut)

        def describe(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
            parts = (pixels[rows] for rows in batch_rows(len(pixels), PROBED_SIDE))
            return torch.cat(list(in_threads(lambda part: reader(as_input(part, steps)), parts))).cpu().numpy()

        rows = range(min(len(self.photos), KEPT, probed_count(self.classes)))
        images = [ImageOps.contain(self.photos.open(row), (KEPT_SIDE, KEPT_SIDE)) for row in rows]
        return harmful_changes(images, self.photos.images.labels[rows], sorted(changes), describe, PROBED_SIDE)

    def left_out_top1(self, found: Tensor) -> float:
        labels = self.photos.labels(len(found))
        return smoothed_top1(left_out_scores(found, labels, self.classes), labels)

    @property
    def searched(self) -> tuple[int, int]:
        """How many training images a search reads, and how many validation images."""
        return min(len(self.photos), KEPT), min(len(self.validation or ()), KEPT)

    def search_top1(self, cuts: list[Cut]) -> list[float]:
        # Settled before the threads begin, which would each work them out.
        _ = self.fit, self._caches
        families: dict[Cut, list[Cut]] = {}
        for cut in sorted(set(cuts), key=lambda cut: (-len(cut.trims), cut)):
            # A cut that is the beginning of another waits for that one's forward pass.
            longer = (
                other for other in families if other[:2] == cut[:2] and other.trims[: len(cut.trims)] == cut.trims
            )
            families.setdefault(next(longer, cut), []).append(cut)
        jobs = sorted(families.values(), key=lambda family: -family[0].image.elements)
        found = in_threads(lambda family: [(cut, self._search_top1(cut)) for cut in family], jobs)
        top1: dict[Cut, float] = {}
        for family in found:
            top1.update(family)
            release_freed_memory()
        return [top1[cut] for cut in cuts]

    def forget_activations(self) -> None:
        vars(self).pop("_caches", None)
        self._repairs.clear()

    @cached_property
    def _caches(self) -> list[FeatureCache]:
        sets = [self.photos, self.validation] if self.validation else [self.photos]
        return [FeatureCache(each, min(len(each), KEPT), POOLED_BYTES / len(sets)) for each in sets]

    def _search_top1(self, cut: Cut) -> float:
        learned, *scored = (cache.features(cut, self.cutter(cut)) for cache in self._caches)
        if not self.validation:
            return self.left_out_top1(learned)
        head = fit_head(learned, self.photos.labels(len(learned)), self.classes)
        return smoothed_top1(head(scored[0]), self.validation.labels(len(scored[0])))
