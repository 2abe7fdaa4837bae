"""Decoded images on disk, for sets that do not fit in memory."""

import shutil
import tempfile
import weakref
from math import prod
from threading import Lock

import numpy as np
from numpy.typing import NDArray

from archfront.common.cache import cache_folder

MAX_BYTES, MAX_SHARE_OF_FREE = 8e9, 0.25


class DiskCache:
    """Arrays of pixels by number, in a file without a name, which the system removes however the process ends.

    Once it is full it takes no more. Threads may share it.
    """

    def __init__(self) -> None:
        # The system's temporary folder may be in memory.
        self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._max_bytes, self._bytes = min(MAX_BYTES, MAX_SHARE_OF_FREE * shutil.disk_usage(cache_folder()).free), 0
        self._places: dict[int, tuple[int, tuple[int, ...]]] = {}
        self._lock = Lock()

    def get(self, number: int) -> NDArray[np.uint8] | None:
        """Return an array, or None if it is not cached."""
        if number not in self._places:
            return None
        start, shape = self._places[number]
        with self._lock:
            self._file.seek(start)
            return np.frombuffer(self._file.read(prod(shape)), np.uint8).reshape(shape)

    def put(self, number: int, pixels: NDArray[np.uint8]) -> None:
        """Add an array, if there is room."""
        with self._lock:
            if self._bytes + pixels.nbytes <= self._max_bytes:
                self._file.seek(self._bytes)
                self._file.write(pixels.tobytes())
                self._places[number] = self._bytes, pixels.shape
                self._bytes += pixels.nbytes
