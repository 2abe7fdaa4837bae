"""Threads and memory: a pool that runs one small network on each core, and a cache with a limit on its bytes."""

import ctypes
import platform
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from threading import Lock
from typing import Generic, TypeVar

import torch

from archfront.common.executors import usable_cores
from archfront.network.reproducibility import backend_setting, torch_threads
from archfront.training.distributed import device

MAX_THREADS = 8

Job = TypeVar("Job")
Value = TypeVar("Value")


def thread_count() -> int:
    """Return the number of jobs that `thread_map` runs at once."""
    return min(MAX_THREADS, usable_cores()) if device().type == "cpu" else 1


@cache
def training_dtype() -> torch.dtype:
    """Return bfloat16 if the processor multiplies in it, several times as fast, and otherwise float32."""
    if device().type == "cuda":
        is_native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        is_native = torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if is_native else torch.float32


def thread_map(function: Callable[[Job], Value], jobs: Iterable[Job]) -> Iterator[Value]:
    """Map `function` over `jobs` in a thread pool, without gradients and with one torch thread for each job.

    Small networks run faster this way than on shared threads, and their sums do not depend on the number of cores.
    """
    pool = ThreadPoolExecutor(thread_count())
    # cuDNN plans each new shape of convolution for longer than a pruned network runs it.
    with torch_threads(1), backend_setting(torch.backends.cudnn, "enabled", False):
        try:
            yield from pool.map(torch.no_grad()(function), jobs)
        finally:
            pool.shutdown(cancel_futures=True)


def image_map(function: Callable[[Job], Value], jobs: Iterable[Job]) -> list[Value]:
    """Map a function that decodes or resizes one image, on the cores that `thread_map` leaves free."""
    if (threads := min(MAX_THREADS, usable_cores()) // thread_count()) == 1:
        return list(map(function, jobs))
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, jobs))


def release_freed_memory() -> None:
    """Return freed memory to the system. After tensors of many sizes, glibc's threads keep most of a gigabyte."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


class LruCache(Generic[Value]):
    """A thread-safe cache that evicts its least recently used entries to stay within `max_bytes`."""

    def __init__(self, max_bytes: float) -> None:
        self.max_bytes, self.bytes = max_bytes, 0
        self._entries: OrderedDict[Hashable, tuple[Value, int]] = OrderedDict()
        self._lock = Lock()

    def get(self, key: Hashable) -> Value | None:
        """Return a value and mark it as recently used; None if it is not cached."""
        with self._lock:
            if key not in self._entries:
                return None
            self._entries.move_to_end(key)
            return self._entries[key][0]

    def put(self, key: Hashable, value: Value, size: int) -> None:
        """Add a value of `size` bytes, evicting the least recently used ones if the cache is full."""
        with self._lock:
            self.bytes += size - self._entries.pop(key, (None, 0))[1]
            self._entries[key] = value, size
            while self.bytes > self.max_bytes:
                self.bytes -= self._entries.popitem(last=False)[1][1]

    def clear(self) -> None:
        """Remove every value."""
        with self._lock:
            self._entries.clear()
            self.bytes = 0
