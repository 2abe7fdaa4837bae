"""The models, images and caches of a pruning search on the user's classes, and its estimate of top-1."""

from functools import partial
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
from archfront.network.shapes import Shape
from archfront.pruning.architecture import MAX_POOLED_UNITS, PrunedArch, layout_of, unpruned_arch
from archfront.pruning.conversion import feature_extractor
from archfront.pruning.folded import UnitWeights, head_input
from archfront.pruning.image_cache import (
    ALL_AUGMENTATIONS,
    Augmentations,
    FeatureExtractor,
    ImageCache,
    batch_rows,
    to_input,
)
from archfront.pruning.pruner import RANKING_RESOLUTION, Pruner, PrunerCaches, create_pruners
from archfront.pruning.resources import LruCache, release_freed_memory, thread_map
from archfront.pruning.scoring import SearchScores, search_scores
from archfront.training.ridge import fit_head, leave_one_out_scores

FEATURE_CACHE_BYTES = 150e6
CROP_FRACTION = 0.875
AUGMENTATION_PROBE_SIZE = 96
# Units in this first share of a model have large feature maps, and so are pooled only when a head reads them.
EARLY_UNITS_SHARE = 0.25

Fit = Literal["crop", "stretch"]


class PruningSession:
    """The pruners and decoded images that a search and its winners share. It never sees the test images."""

    def __init__(
        self, models: dict[str, Any], data: Data, largest_image: Shape, interpolation: str = "bilinear"
    ) -> None:
        self._interpolation = interpolation
        self.models, self.classes, self.largest_image = list(models), len(data.classes), largest_image
        self._fit: Fit | None = "stretch" if data.is_small or not data.allows_centre_crop else None
        side = int(max(*largest_image[1:], 224) / CROP_FRACTION)
        share = 0.5 if data.validation else 1
        self.train = ImageCache(data.train, data.seed, side, memory_share=share)
        self.validation = ImageCache(data.validation, data.seed, side, memory_share=share) if data.validation else None
        self.min_recall, self.labelled = data.min_recall, self.train.labelled(self.classes)
        # The validation images are weighted only if the training images are.
        self.labelled_validation = self.validation.labelled(self.classes) if self.validation else None
        if self.labelled_validation and not self.labelled.is_weighted:
            self.labelled_validation = self.labelled_validation._replace(class_weights=self.labelled.class_weights)
        self._scores: dict[PrunedArch, SearchScores] = {}
        splits = [self.train, self.validation] if self.validation else [self.train]
        self._feature_caches = [FeatureCache(images, share * FEATURE_CACHE_BYTES) for images in splits]
        self._pruner_caches = PrunerCaches()
        self._timm_configs = {name: model.pretrained_cfg for name, model in models.items()}
        self._pruners = {
            name: create_pruners(name, model, self.train, partial(self._preprocessing, name), self._pruner_caches)
            for name, model in models.items()
        }

    def pruner(self, arch: PrunedArch) -> Pruner:
        """Return the pruner of an architecture's model and input channels."""
        return self._pruners[arch.model][arch.image.channels]

    def prune_from(self, arch: PrunedArch, weights: UnitWeights) -> None:
        """Replace the pretrained weights of an unpruned architecture's model, and forget what came from the old."""
        preprocessing = self.pruner(arch).preprocessing
        pruner = Pruner(list(filter(None, weights)), self.train, preprocessing, self._pruner_caches)
        self._pruners[arch.model][arch.image.channels] = pruner
        self.clear_caches()

    def preprocessing(self, arch: PrunedArch, fit: Fit | None = None) -> Preprocessing:
        """Return the preprocessing for an architecture's model and input size."""
        return self._preprocessing(arch.model, arch.image.channels, arch.resolution, fit)

    def _preprocessing(self, model: str, channels: int, size: ImageSize, fit: Fit | None = None) -> Preprocessing:
        fit, config, (height, width) = fit or self.choose_fit(), self._timm_configs[model], sides(size)
        resize = int(height / CROP_FRACTION) if fit == "crop" else height
        square = Preprocessing(size=height, resize=resize, mean=config["mean"], std=config["std"], fit=fit)
        return square.model_copy(update={"interpolation": self._interpolation}).for_input(channels, height, width)

    def unpruned_extractor(
        self, model: str, image: Shape, fit: Fit | None = None
    ) -> tuple[FeatureExtractor, Preprocessing]:
        """Return an extractor of all the features that a head can read of an unpruned model, and its preprocessing."""
        arch = unpruned_arch(model, image)._replace(pooled_units=MAX_POOLED_UNITS, pools_std=True)
        return feature_extractor(arch, self.pruner(arch).unpruned), self.preprocessing(arch, fit)

    def scaled_image(self, channels: int, scale: float) -> Shape:
        """Return the search's largest input shape, scaled."""
        return Shape(channels, *(round(scale * side) for side in self.largest_image[1:]))

    def choose_fit(self) -> Fit:
        """Decide once, by cross-validation, whether images are centre-cropped or stretched whole.

        A crop suits subjects in the middle, and the whole image those that fill it. Call this before starting threads.
        """

        def top1(fit: Fit) -> float:
            image = self.scaled_image(
                self.largest_image.channels, RANKING_RESOLUTION / mean_side(self.largest_image[1:])
            )
            extractor, preprocessing = self.unpruned_extractor(self.models[0], image, fit)
            return self._left_out(self.train.features(extractor, self.train.cached_count, preprocessing)).top1

        if self._fit is None:
            cropped, stretched = thread_map(top1, get_args(Fit))
            self._fit = "stretch" if stretched > cropped else "crop"
        return self._fit

    def allowed_augmentations(self, data: Data) -> Augmentations:
        """Return the augmentations that keep an image's class, and record in `data` what probing them finds."""
        self.choose_fit()
        # An augmentation must pass the probe on the model's features, and then the one on pixels.
        if undecided := ALL_AUGMENTATIONS.difference(data.keeps_class):
            harmful = self._harmful_augmentations(undecided)
            data.record_probe(harmful, harmful)
        return frozenset(data.allowed(*sorted(ALL_AUGMENTATIONS)))

    def _harmful_augmentations(self, augmentations: Augmentations) -> dict[Change, int]:
        """Return those augmentations that change an image's class, each with the class that it harms most.

        The probe uses the first model's features, which see more than patches of pixels do.
        """
        size = AUGMENTATION_PROBE_SIZE
        extractor, preprocessing = self.unpruned_extractor(self.models[0], Shape(3, size, size))

        def describe(pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
            batches = (pixels[rows] for rows in batch_rows(len(pixels), size))
            features = thread_map(lambda batch: extractor(to_input(batch, preprocessing)), batches)
            return torch.cat(list(features)).cpu().numpy()

        rows = range(min(self.train.cached_count, probed_count(self.classes)))
        images = [ImageOps.contain(self.train.open(row), (KEPT_SIDE, KEPT_SIDE)) for row in rows]
        probed = self.train.images.take(np.array(rows))
        return harmful_changes(images, probed.labels, sorted(augmentations), describe, size, probed.groups)

    def _left_out(self, features: Tensor) -> SearchScores:
        """Score a ridge head on features of the first training images, leaving out each object in turn."""
        images = self.labelled.take(slice(len(features)))
        return search_scores(leave_one_out_scores(features, images), images, self.min_recall)

    def search_scores(self, archs: list[PrunedArch]) -> list[SearchScores]:
        """Return the smoothed accuracies of each architecture with a ridge head, and without fine-tuning."""
        self.choose_fit()
        # An architecture that is a prefix of a deeper one joins that one's job, and reuses its forward pass.
        groups: dict[PrunedArch, list[PrunedArch]] = {}
        for arch in sorted(set(archs) - self._scores.keys(), key=lambda arch: (-len(arch.configs), arch)):
            last = len(arch.configs) - 1
            deepest = next((other for other in groups if other.prefix(last) == arch.prefix(last)), arch)
            groups.setdefault(deepest, []).append(arch)
        jobs = sorted(groups.values(), key=lambda group: -group[0].image.elements)
        for scores in thread_map(lambda group: {arch: self._score(arch) for arch in group}, jobs):
            self._scores.update(scores)
            release_freed_memory()
        return [self._scores[arch] for arch in archs]

    def _score(self, arch: PrunedArch) -> SearchScores:
        train, *validation = (cache.features(arch, self.pruner(arch)) for cache in self._feature_caches)
        if not self.labelled_validation:
            return self._left_out(train)
        scores = fit_head(train, self.labelled.take(slice(len(train))))(validation[0])
        return search_scores(scores, self.labelled_validation.take(slice(len(scores))), self.min_recall)

    def clear_caches(self) -> None:
        """Free the cached features and repaired units. The decoded images stay."""
        for cache in self._feature_caches:
            cache.clear()
        self._pruner_caches.clear()
        self._scores.clear()

    def clear_batches(self) -> None:
        """Free the resized images."""
        for images in filter(None, (self.train, self.validation)):
            images.clear_batches()
        release_freed_memory()


class FeatureCache:
    """A cache of each unit's pooled features on one set of images.

    One forward pass of an architecture also serves every shallower one that is a prefix of it.
    """

    def __init__(self, images: ImageCache, max_bytes: float) -> None:
        self._images = images
        self._moments: LruCache[Tensor] = LruCache(max_bytes)

    def features(self, arch: PrunedArch, pruner: Pruner) -> Tensor:
        """Return what the head of `arch` reads of the cached images."""
        moments = {}
        for index in arch.pooled_indexes:
            if (cached := self._moments.get(arch.prefix(index))) is not None:
                moments[index] = cached
        if len(moments) < len(arch.pooled_indexes):
            moments = self._forward(arch, pruner)
        return head_input(arch, moments)

    def clear(self) -> None:
        """Forget the cached feature statistics."""
        self._moments.clear()

    def _forward(self, arch: PrunedArch, pruner: Pruner) -> dict[int, Tensor]:
        later_units = len(arch.configs) - int(EARLY_UNITS_SHARE * len(arch.units))
        all_pooled = arch._replace(pooled_units=max(arch.pooled_units, later_units), pools_std=True)
        extractor = feature_extractor(all_pooled, pruner.prune(arch))
        features = self._images.features(extractor, self._images.cached_count, pruner.preprocessing(arch.resolution))
        layout, moments = layout_of(all_pooled, None), {}
        sizes = [layout.channels(step) for step, _ in layout.parents(len(layout.steps) - 1)]
        for index, part in zip(all_pooled.pooled_indexes, features.split(sizes, dim=1), strict=True):
            moments[index] = part.clone().view(len(part), 2 if all_pooled.pools_std_of(index) else 1, -1)
            self._moments.put(arch.prefix(index), moments[index], part.nbytes)
        return moments
