"""Find the photos that show one object: bursts, video frames, repeated shots and augmented copies.

Each photo is described by a coarse feature map of a small pretrained network, so that where things lie counts. Two
photos of a class are linked if they are much more alike than either is to photos in general, and the objects are the
connected components. A large one also takes in the photos of other classes that look like it.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from archfront.common.messages import advice, progress
from archfront.datasets.small_model import load_small_model

STAGES, SIDE, GRID = 4, 128, 4
DIMENSIONS, BATCH = 192, 16
REFERENCE_PHOTOS = 1000
"""How many photos stand for the whole set, in the whitening and in each photo's background similarity."""
NEIGHBOURS, MUTUAL_NEIGHBOURS = 15, 5
REPEATED_SHARE = 0.25
"""If the strict rule links this share of the photos, repeats are usual in the set, and a weaker likeness is enough."""
LARGE_GROUP, LOOKALIKE_SHARE = 8, 0.75
"""A photo looks like a group of this size if it has this share of the members' mean similarity to each other."""
MIN_COHESION = 0.2
"""A floor for that mean, since the ends of a long chain of frames may have nothing in common."""


class Rule(NamedTuple):
    """When two neighbours are linked, given their background similarity."""

    ratio: float
    """Mutual near neighbours are, at so many times the background."""
    closeness: float
    """Any are, once they have come this share of the way from the background to identity. It holds bursts together."""


LOOSE, STRICT, COPIES_ONLY = Rule(2.2, 0.35), Rule(3.5, 0.55), Rule(np.inf, 0.85)

OpenPhoto = Callable[[int], Image.Image | None]
"""Returns the photo with this number, or None if its file is damaged."""
Features = NDArray[np.float32]
"""[photos, views, features]. The views are the four quarter turns of a photo, and last its mirror image."""


def find_objects(open_photo: OpenPhoto, labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """Return a number for each photo, which is the same for those that show one object."""
    order = np.random.default_rng(0).permutation(len(labels))
    batches = _feature_batches(open_photo, order)
    # The whitening is fitted to the first batches, so that the rest need not be held at full size.
    first = np.concatenate([batch for _, batch in zip(range(REFERENCE_PHOTOS // BATCH), batches, strict=False)])
    embed = _whitening(first)
    objects = np.empty(len(labels), dtype=np.int64)
    photos, labels = np.concatenate([embed(first), *map(embed, batches)]), labels[order]
    objects[order] = _with_lookalikes(photos, labels, _components(photos, labels))
    return objects


def _feature_batches(open_photo: OpenPhoto, rows: NDArray[np.intp]) -> Iterator[Features]:
    import torch

    remedy = advice("--group", ", or say which photos belong together with {}, or give --group none")
    model = load_small_model("find repeated shots of one object", remedy)
    stages = model.get_submodule("blocks")[:STAGES]
    network = torch.nn.Sequential(model.conv_stem, model.bn1, stages, torch.nn.AdaptiveAvgPool2d(GRID))
    network.to(memory_format=torch.channels_last)

    def views(row: int) -> NDArray[np.uint8]:
        photo = open_photo(row) or Image.new("RGB", (SIDE, SIDE))
        pixels = np.asarray(photo.resize((SIDE, SIDE), Image.Resampling.BILINEAR))
        return np.stack([*(np.rot90(pixels, turns) for turns in range(4)), pixels[:, ::-1]])

    with progress("Finding repeated shots", len(rows)) as advance, ThreadPoolExecutor(torch.get_num_threads()) as pool:
        for start in range(0, len(rows), BATCH):
            batch = np.stack(list(pool.map(views, rows[start : start + BATCH])))
            with torch.no_grad():
                maps = network((torch.from_numpy(batch).flatten(0, 1).permute(0, 3, 1, 2) / 255 - 0.45) / 0.225)
            advance(len(batch))
            yield maps.reshape(*batch.shape[:2], -1).numpy()


def _whitening(sample: Features) -> Callable[[Features], Features]:
    """Return a projection to unit vectors that half whitens features, so that what all photos share counts for less."""
    mean = sample.mean(axis=(0, 1))
    _, singular, directions = np.linalg.svd(sample[:, 0] - mean, full_matrices=False)
    variance = singular[:DIMENSIONS] ** 2
    projection = directions[:DIMENSIONS].T * (variance + 0.02 * variance.mean() + 1e-12) ** -0.25

    def embed(features: Features) -> Features:
        projected = (features - mean) @ projection
        return projected / (np.linalg.norm(projected, axis=-1, keepdims=True) + 1e-12)

    return embed


def _similarity(photos: Features, others: Features) -> NDArray[np.float32]:
    """Return the cosine of each pair, in the best of the eight ways in which one can be turned and mirrored."""
    best = np.full((len(photos), len(others)), -1, dtype=np.float32)
    for own in (photos[:, 0], photos[:, -1]):
        for turns in range(4):
            np.maximum(best, own @ others[:, turns].T, out=best)
    return best


class _Neighbours(NamedTuple):
    """The nearest photos of each photo of one class. Each array is [photos, neighbours]."""

    nearest: NDArray[np.intp]
    cosines: NDArray[np.float64]
    background: NDArray[np.float64]
    is_mutual: NDArray[np.bool_]

    def components(self, rule: Rule) -> NDArray[np.int64]:
        """Return the connected component of each photo."""
        is_linked = self.is_mutual & (self.cosines > rule.ratio * self.background)
        is_linked |= self.cosines - self.background > rule.closeness * (1 - self.background) + 1e-3
        ends, count = (np.nonzero(is_linked)[0], self.nearest[is_linked]), len(self.nearest)
        return connected_components(coo_array((np.ones(len(ends[0])), ends), (count, count)), directed=False)[1]


def _components(photos: Features, labels: NDArray[np.int64]) -> NDArray[np.int64]:
    """Link the photos of each class, which come in random order, and number the connected components."""
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    classes = [
        _neighbours(photos[rows], photos[np.flatnonzero(labels != labels[rows[0]])[:REFERENCE_PHOTOS]])
        for rows in members
    ]
    sizes = np.concatenate([np.bincount(each.components(STRICT)) for each in classes])
    rules = [LOOSE] if sizes[sizes > 1].sum() >= REPEATED_SHARE * len(labels) else []
    objects = np.empty(len(labels), dtype=np.int64)
    for rows, neighbours in zip(members, classes, strict=True):
        for rule in (*rules, STRICT, COPIES_ONLY):
            # What most of a class shares is the look of the class, and not of one object.
            if 2 * np.bincount(components := neighbours.components(rule)).max() <= len(rows):
                break
        objects[rows] = rows[np.unique(components, return_index=True)[1]][components]
    return objects


def _with_lookalikes(photos: Features, labels: NDArray[np.int64], objects: NDArray[np.int64]) -> NDArray[np.int64]:
    """Join small groups to the large group of another class that they look like, as a batch's faulty parts do.

    Were the batch's good parts held out alone, its look would be learnt as a sign of a fault, and they would all fail.
    """
    sizes = np.bincount(objects)
    large, small = np.flatnonzero(sizes >= LARGE_GROUP), np.flatnonzero(sizes[objects] < LARGE_GROUP)
    if not len(large) or not len(small):
        return objects
    examples = np.array([np.flatnonzero(objects == group)[:LARGE_GROUP] for group in large])
    pairs = np.triu_indices(LARGE_GROUP, 1)
    cohesion = np.array([_similarity(photos[rows], photos[rows])[pairs].mean() for rows in examples]).clip(MIN_COHESION)
    joined, members = np.arange(len(sizes)), photos[examples.ravel()]
    for rows in np.array_split(small, -(-len(small) // 512)):
        shares = _similarity(photos[rows], members).reshape(len(rows), *examples.shape).mean(axis=2) / cohesion
        shares[labels[rows, None] == labels[examples[:, 0]]] = 0
        is_alike = shares.max(axis=1) > LOOKALIKE_SHARE
        joined[objects[rows[is_alike]]] = large[shares.argmax(axis=1)[is_alike]]
    # As within a class, what most of one shares is no single object's look.
    by_class = (labels == label for label in np.unique(labels))
    is_swallowed = np.array([2 * np.bincount(joined[objects[rows]]).max() > rows.sum() for rows in by_class])
    return np.where(np.isin(labels, np.unique(labels)[is_swallowed]), objects, joined[objects])


def _neighbours(photos: Features, strangers: Features) -> _Neighbours:
    """Find the neighbours among one class's photos. `strangers` are photos of other classes."""
    count = min(NEIGHBOURS, len(photos) - 1)
    nearest, cosines = np.empty((len(photos), count), dtype=np.intp), np.empty((len(photos), count))
    background = np.full(len(photos), 0.1)
    for rows in np.array_split(np.arange(len(photos)), -(-len(photos) // 512)):
        within = _similarity(photos[rows], photos)
        # The background is a photo's similarity to a typical one of its class, or to the nearest few of others.
        background[rows] = np.maximum(background[rows], np.quantile(within[:, :REFERENCE_PHOTOS], 0.6, axis=1))
        if len(strangers):
            across = np.quantile(_similarity(photos[rows], strangers), 0.97, axis=1)
            background[rows] = np.maximum(background[rows], across)
        within[np.arange(len(rows)), rows] = -np.inf
        top = np.argpartition(-within, count, axis=1)[:, :count]
        nearest[rows] = np.take_along_axis(top, np.argsort(-np.take_along_axis(within, top, axis=1)), axis=1)
        cosines[rows] = np.take_along_axis(within, nearest[rows], axis=1)

    own = np.arange(len(photos))[:, None]
    is_mutual = (nearest[:, :MUTUAL_NEIGHBOURS][nearest] == own[..., None]).any(axis=-1)
    is_mutual[:, MUTUAL_NEIGHBOURS:] = False
    return _Neighbours(nearest, cosines, np.maximum(background[own], background[nearest]), is_mutual)
