"""Run small networks side by side, one on each core."""

import ctypes
import platform
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

from archfront.common.cores import usable_cores
from archfront.common.repeatable import torch_threads
from archfront.training.ranks import device

MOST_THREADS = 8

Job = TypeVar("Job")
Done = TypeVar("Done")


def in_threads(function: Callable[[Job], Done], jobs: Iterable[Job]) -> Iterator[Done]:
    """Small networks run faster side by side than on shared threads, and then add up alike on any number of cores."""
    pool = ThreadPoolExecutor(min(MOST_THREADS, usable_cores()) if device().type == "cpu" else 1)
    with torch_threads(1):
        try:
            yield from pool.map(torch.no_grad()(function), jobs)
        finally:
            pool.shutdown(cancel_futures=True)


def release_freed_memory() -> None:
    """glibc keeps what threads have freed, which after tensors of so many sizes is most of a gigabyte."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
