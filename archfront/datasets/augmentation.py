"""Find out from labelled images which changes to an image keep its class.

A linear classifier learns once from plain images, and once also from changed ones. Where a change turns one class
into another, as mirroring does with b and d, the second is far worse at those classes.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from statistics import NormalDist
from typing import Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image, ImageOps

from archfront.datasets.splitting import fold_numbers

Change = Literal["mirror", "crop", "colour", "rim"]
"""An augmentation. `crop` is training's random crop, and `rim` the centre crop with which photographs are scored."""
Features = NDArray[np.float32]
Describe = Callable[[NDArray[np.uint8]], Features]
"""A feature extractor: takes square images, NHWC, and returns a row of features for each."""

IMAGES_A_CLASS, FEWEST_IMAGES, MOST_IMAGES = 24, 600, 2400
KEPT_SIDE, SIDE = 128, 48
FOLDS, FILTERS, PATCH, GRID = 5, 64, 6, 3
LEAST_LOSS, FALSE_ALARMS = 0.1, 0.05
"""A change is harmful if some class loses this much of its recall, and so clearly that chance seldom explains it."""
CROP_SHARE = 0.875


def harmful_changes(
    images: Sequence[Image.Image],
    labels: NDArray[np.int64],
    changes: Collection[Change],
    describe: Describe | None = None,
    side: int = SIDE,
    groups: NDArray[np.int64] | None = None,
) -> dict[Change, int]:
    """Return each change that does not keep the class, with the class that it harms most."""
    rng, labels = np.random.default_rng(0), np.asarray(labels)
    folds = fold_numbers(labels, groups, FOLDS)

    def pixels(change: Callable[[Image.Image], Image.Image]) -> NDArray[np.uint8]:
        return np.stack([np.asarray(change(image).resize((side, side), Image.Resampling.BILINEAR)) for image in images])

    whole = pixels(lambda image: image)
    describe = describe or _patch_features(whole, rng)
    plain = describe(whole)
    recalled = _left_out_recall([plain], labels, folds)
    views: dict[Change, Callable[[], list[Features]]] = {
        "mirror": lambda: [plain, describe(pixels(ImageOps.mirror))],
        "crop": lambda: [plain, *(describe(pixels(lambda image: _cropped(image, rng))) for _ in range(3))],
        "colour": lambda: [plain, *(describe(pixels(lambda image: _recoloured(image, rng))) for _ in range(3))],
        "rim": lambda: [describe(pixels(_centre))],
    }
    harmed = {
        change: _most_harmed(recalled - _left_out_recall(views[change](), labels, folds), labels, groups)
        for change in changes
    }
    return {change: label for change, label in harmed.items() if label is not None}


def reason_to_avoid(change: Change, harmed_class: str) -> str:
    """Return the message that tells the user why an augmentation is not used."""
    cause, effect = {
        "mirror": ("Mirroring", "training does not mirror images"),
        "crop": ("Random cropping", "training does not crop images"),
        "colour": ("Changing colours", "training keeps them"),
        "rim": ("A centre crop", "images are used whole"),
    }[change]
    return f"{cause} makes the class {harmed_class!r} harder to tell from the others, so {effect}."


def probed_count(classes: int) -> int:
    """Return how many images the probe reads for a data set with so many classes."""
    return min(MOST_IMAGES, max(FEWEST_IMAGES, IMAGES_A_CLASS * classes))


def _left_out_recall(views: list[Features], labels: NDArray[np.int64], folds: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return how surely each image's first view is classified, from 0 to 1, by a fit to the other images' views."""
    classes, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
    stacked = np.stack(views) - np.mean(views, axis=(0, 1))
    stacked /= np.sqrt((variance := stacked.var(axis=(0, 1))) + 0.1 * variance.mean() + 1e-12)
    # Each class weighs the same, so that the harm to a rare one shows.
    weights = np.sqrt(len(labels) / (len(classes) * counts[places] * len(views))).astype(np.float32)[:, None]
    rows, targets = stacked * weights, np.eye(len(classes), dtype=np.float32)[places] * weights
    scores = np.empty(targets.shape)
    for out, fitted in _ridge_by_fold(
        np.concatenate(rows), np.tile(targets, (len(views), 1)), np.tile(folds, len(views))
    ):
        scores[folds == out] = stacked[0, folds == out] @ fitted
    own = scores[np.arange(len(labels)), places]
    scores[np.arange(len(labels)), places] = -np.inf
    return 0.5 + 0.5 * np.tanh((own - scores.max(axis=1)) / 0.3)


def _ridge_by_fold(x: Features, y: Features, folds: NDArray[np.intp]) -> Iterator[tuple[int, Features]]:
    """Yield each fold with the weights of a ridge regression on the others, from the smaller Gram matrix."""
    from scipy.linalg import cho_factor, cho_solve

    def solve(gram: Features, right: Features) -> Features:
        gram[np.diag_indices_from(gram)] += 0.3 * x.shape[1]
        return cho_solve(cho_factor(gram.T, overwrite_a=True, check_finite=False), right, check_finite=False)

    is_wide = len(x) < x.shape[1]
    gram = x @ x.T if is_wide else x.T @ x
    for fold in range(FOLDS):
        kept, out = folds != fold, x[folds == fold]
        if is_wide:
            yield fold, x[kept].T @ solve(gram[np.ix_(kept, kept)], y[kept])
        else:
            yield fold, solve(gram - out.T @ out, x.T @ (y * kept[:, None]))


def _most_harmed(
    losses: NDArray[np.float64], labels: NDArray[np.int64], groups: NDArray[np.int64] | None
) -> int | None:
    """Return the class whose recall falls most, if any falls by a large and significant amount."""
    if groups is not None:
        # Shots of one object rise and fall together, so each object counts once.
        _, first, members = np.unique(np.column_stack([groups, labels]), return_index=True, return_inverse=True, axis=0)
        losses, labels = np.bincount(members, losses) / np.bincount(members), labels[first]
    classes, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
    means = np.bincount(places, losses) / counts
    squares = np.bincount(places, (losses - means[places]) ** 2)
    # A small class borrows the others' variance.
    errors = np.sqrt((squares + 4 * squares.sum() / len(losses)) / (counts + 3) / counts)
    is_harmed = (means > LEAST_LOSS) & (means > NormalDist().inv_cdf(1 - FALSE_ALARMS / len(classes)) * errors)
    return int(classes[np.where(is_harmed, means, 0).argmax()]) if is_harmed.any() else None


def _patch_features(samples: NDArray[np.uint8], rng: np.random.Generator) -> Describe:
    """Return a feature extractor that needs no weights: pooled responses to random patches, and mean colours."""

    def patches(pixels: NDArray[np.uint8]) -> Features:
        windows = sliding_window_view(pixels / np.float32(255), (PATCH, PATCH), axis=(1, 2))[:, ::2, ::2]
        flat = windows.reshape(*windows.shape[:3], -1)
        return flat - flat.mean(axis=-1, keepdims=True)

    drawn = patches(samples[rng.permutation(len(samples))[:64]]).reshape(-1, 3 * PATCH**2)
    contrast = np.square(drawn, dtype=np.float64).sum(axis=1) + 1e-12
    filters = drawn[rng.choice(len(drawn), FILTERS, p=contrast / contrast.sum())].T
    filters /= np.linalg.norm(filters, axis=0) + 1e-6

    def pooled(maps: np.ndarray) -> Features:
        bands = np.array_split(maps, GRID, axis=1)
        cells = [cell.mean(axis=(1, 2)) for band in bands for cell in np.array_split(band, GRID, axis=2)]
        return np.hstack([*cells, maps.mean(axis=(1, 2)), maps.max(axis=(1, 2))])

    def describe(pixels: NDArray[np.uint8]) -> Features:
        rows = []
        for part in np.array_split(pixels, -(-len(pixels) // 64)):
            responses = np.maximum(patches(part) @ filters, 0)
            rows.append(np.hstack([pooled(responses**2) ** 0.25, pooled(part / np.float32(255))]))
        return np.vstack(rows)

    return describe


def _cropped(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    shares = np.minimum(1, np.sqrt(rng.uniform(0.6, 1)) * np.exp(rng.uniform(-0.14, 0.14) * np.array([1, -1])))
    corner = rng.random(2) * (1 - shares)
    return image.crop((np.concatenate([corner, corner + shares]) * np.tile(image.size, 2)).tolist())


def _centre(image: Image.Image) -> Image.Image:
    half = CROP_SHARE * min(image.size) / 2
    return image.crop(
        (image.width / 2 - half, image.height / 2 - half, image.width / 2 + half, image.height / 2 + half)
    )


def _recoloured(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    values = np.asarray(image.convert("HSV")) * [1, *rng.uniform(0.6, 1.4, 2)] + [rng.uniform(-51, 51), 0, 0]
    values[..., 0] %= 256
    return Image.frombytes("HSV", image.size, values.clip(0, 255).astype(np.uint8).tobytes()).convert("RGB")
