"""Read a folder of unlabelled photos, and find those among them that repeat a test image."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from archfront.common.errors import InputError
from archfront.common.messages import progress
from archfront.datasets.decoding import decoding_error
from archfront.datasets.groups import THUMBNAIL_SIDE
from archfront.datasets.images import Data, Images
from archfront.datasets.likeness import find_objects
from archfront.datasets.listings.contents import sample_files
from archfront.datasets.listings.tree import read_tree
from archfront.datasets.notes import log_notes, skipped

THUMBNAIL, CHUNK = 12, 1000
COPY_DISTANCE, COPY_RATIO, NEIGHBOURS = 0.02, 0.3, 6
"""A copy's thumbnail is within this cosine distance of the original's, and this share of its sixth neighbour's."""


def unlabelled_files(folder: str) -> list[str]:
    """List the images at any depth of a folder, or raise InputError if it has none."""
    if not Path(folder).is_dir():
        raise InputError(f"--unlabelled is {folder}, which is not a folder")
    if not (files := read_tree(Path(folder)).all_images()):
        raise InputError(f"--unlabelled is {folder}, which holds no images")
    return files


def new_photos(files: list[str], data: Data) -> Images:
    """Return one of each file that is not in the data set, in random order. Their labels are all 0."""
    known = {digest for images in (*data.splits.values(), data.repeats) if images for digest in images.contents}
    samples = sample_files(files)
    log_notes(skipped(file, sample.fault) for file, sample in samples.items() if sample.fault)
    distinct = {sample.content: file for file, sample in samples.items() if not sample.fault}
    digests = np.array(sorted(distinct.keys() - known))
    sources = np.array([distinct[digest] for digest in digests], dtype=object)
    photos = Images(sources, np.zeros(len(sources), dtype=np.int64), digests=digests, levels=data.test.levels)
    return photos.sample(len(photos), data.seed)


def decodable(photos: Images) -> Images:
    """Return the photos that can be decoded, and warn of the others."""
    reasons = [decoding_error(file) for file in photos.sources]
    log_notes(skipped(file, reason) for file, reason in zip(photos.sources, reasons, strict=True) if reason)
    return photos.take(np.flatnonzero([reason is None for reason in reasons]))


def concatenated(first: Images, second: Images) -> Images:
    """Return two sets of images as one, without their objects and hashes."""
    sources = np.fromiter([*first.sources, *second.sources], dtype=object)
    labels = np.concatenate([first.labels, second.labels])
    return replace(first, sources=sources, labels=labels, numbers=None, digests=None, groups=None)


def repeats_test(photos: Images, data: Data) -> NDArray[np.bool_]:
    """Tell for each photo whether it is a copy of a test image, or shows the same object as one of its class."""
    is_repeat = _are_copies(photos, data.test)
    if data.reading.group != "none" and data.image_size > THUMBNAIL_SIDE:
        both = concatenated(photos, data.test)
        objects = find_objects(both.open, both.labels)
        is_repeat |= np.isin(objects[: len(photos)], objects[len(photos) :])
    return is_repeat


def _are_copies(photos: Images, originals: Images) -> NDArray[np.bool_]:
    own, others = np.stack(list(_thumbnails(photos))), np.stack(list(_thumbnails(originals)))
    # Without the mean image, photos from one fixed camera would all be copies.
    mean = others.mean(axis=0)

    def unit_rows(thumbnails: NDArray[np.float32]) -> NDArray[np.float32]:
        rows = (thumbnails - mean).reshape(len(thumbnails), -1)
        rows -= rows.mean(axis=1, keepdims=True)
        return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)

    either_way = np.concatenate([unit_rows(others), unit_rows(others[:, :, ::-1])]).T
    is_copy = []
    for part in np.split(unit_rows(own), range(CHUNK, len(own), CHUNK)):
        distances = np.sort(1 - part @ either_way, axis=1)[:, :NEIGHBOURS]
        is_copy.append(distances[:, 0] < np.minimum(COPY_DISTANCE, COPY_RATIO * distances[:, -1]))
    return np.concatenate(is_copy)


def _thumbnails(images: Images) -> Iterator[NDArray[np.float32]]:
    with progress("Looking for copies", len(images)) as advance:
        for row in range(len(images)):
            yield np.asarray(images.open(row).resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BILINEAR), np.float32)
            advance(1)
