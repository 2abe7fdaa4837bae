"""What a few kilobytes of each file tell: whether it is whole, whether it changed, and whether it is a copy."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from archfront.common.messages import progress
from archfront.datasets.decoding import BrokenImageError, open_image, opened
from archfront.datasets.images import Data
from archfront.datasets.notes import Note

PIECE = 4096
_END_MARKS = {b"\xff\xd8\xff": b"\xff\xd9", b"\x89PN": b"IEND"}
"""How JPEG and PNG files begin, and what they have near their end."""
_END_WITHIN = 512


class Sample(NamedTuple):
    digest: bytes
    """Of the file's size, beginning, middle and end."""
    fault: str | None


Samples = dict[str, Sample]


def sample_files(files: Collection[str]) -> Samples:
    samples = {}
    with progress("Checking images", len(files)) as advance:
        for file in files:
            samples[file] = _sample(file)
            advance(1)
    return samples


def fingerprint(data: Data, samples: Samples) -> str:
    digest = hashlib.sha256(json.dumps(data.classes).encode())
    for split, images in data.splits.items():
        digest.update(json.dumps([split, images.names(), images.labels.tolist()]).encode())
        for source in images.sources:
            digest.update(samples[source].digest if isinstance(source, str) else np.asarray(source).tobytes())
    return digest.hexdigest()[:16]


def copies_across_splits(data: Data, samples: Samples) -> list[Note]:
    """Only files whose samples agree are read in full."""
    first_split: dict[bytes, str] = {}
    suspects = set()
    for split, images in data.splits.items():
        for file in images.sources:
            digest, fault = samples[file]
            if not fault and first_split.setdefault(digest, split) != split:
                suspects.add(digest)
    copies: dict[bytes, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for split, images in data.splits.items():
        for row, file in enumerate(images.sources):
            if samples[file].digest in suspects:
                copies[hashlib.sha256(Path(file).read_bytes()).digest()][split].append(images.name(row))
    notes = []
    for names in copies.values():
        (earliest, originals), *later = names.items()
        for split, repeats in later:
            problem = f"duplicates across {earliest} and {split}, which flatter accuracy"
            notes += [Note(problem, f"{originals[0]} = {name}") for name in repeats]
    return notes


def _sample(file: str) -> Sample:
    try:
        with open(file, "rb", buffering=0) as stream:  # noqa: PTH123 - a Path for each of a million files is slow
            size = os.fstat(stream.fileno()).st_size
            if size <= 4 * PIECE:
                content = stream.read()
            else:
                content = b""
                for start in (0, size // 2, size - PIECE):
                    stream.seek(start)
                    content += stream.read(PIECE)
    except OSError as error:
        return Sample(b"", error.strerror)
    return Sample(hashlib.sha256(size.to_bytes(8) + content).digest()[:16], _fault(file, content))


def _fault(file: str, content: bytes) -> str | None:
    if not content:
        return "the file is empty"
    end_mark = _END_MARKS.get(content[:3])
    if end_mark and end_mark in content[-_END_WITHIN:]:
        return None
    try:
        if end_mark:
            # Either it is cut short, or something follows the image, as in a phone's motion photo.
            open_image(file)
        else:
            with opened(file):
                pass
    except BrokenImageError as error:
        return error.reason
    return None
