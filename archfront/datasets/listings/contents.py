"""Read a few kilobytes of each image file to find truncated files, changed files and duplicates."""

import hashlib
import os
from collections.abc import Collection
from typing import NamedTuple

from archfront.common.messages import progress
from archfront.datasets.decoding import BrokenImageError, open_image, opened
from archfront.datasets.images import Data, Images
from archfront.datasets.notes import Note

PIECE = 4096
_JPEG = b"\xff\xd8\xff"
_END_MARKS = {_JPEG: b"\xff\xd9", b"\x89PN": b"IEND"}
"""How JPEG and PNG files begin, and what they have near their end."""
_END_WITHIN = 512


class Sample(NamedTuple):
    """What a quick read of one file found. `fault` says why it is unusable, if it is."""

    digest: bytes
    """A hash of the file's size, beginning, middle and end."""
    fault: str | None
    content: str = ""
    """A short hash that tells images apart. It is of the whole file, unless that is a JPEG."""


Samples = dict[str, Sample]


def short_digest(digest: bytes) -> str:
    """Shorten a hash to 12 hex digits."""
    return digest[:6].hex()


def sample_files(files: Collection[str]) -> Samples:
    """Read the beginning, middle and end of each file."""
    samples = {}
    with progress("Checking images", len(files)) as advance:
        for file in files:
            samples[file] = _sample(file)
            advance(1)
    return samples


def copies_across_splits(data: Data) -> list[Note]:
    """Return a note for each image that is a duplicate of one in an earlier split."""
    first: dict[str, tuple[str, Images, int]] = {}
    notes = []
    for split, images in data.splits.items():
        for row, digest in enumerate(images.contents):
            earliest, others, original = first.setdefault(digest, (split, images, row))
            if earliest != split:
                effect = "are left out of the test" if split == "test" else "flatter accuracy"
                problem = f"duplicates across {earliest} and {split}, which {effect}"
                notes.append(Note(problem, f"{others.name(original)} = {images.name(row)}"))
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
            whole = digest = hashlib.sha256(size.to_bytes(8) + content).digest()[:16]
            # Uncompressed images have equal sizes, and may differ only between the pieces.
            if size > 4 * PIECE and content[:3] != _JPEG:
                stream.seek(0)
                whole = hashlib.file_digest(stream, "sha256").digest()
    except OSError as error:
        return Sample(b"", error.strerror)
    return Sample(digest, _fault(file, content), short_digest(whole))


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
