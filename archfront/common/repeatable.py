"""Make a torch computation give the same value in any worker, and leave torch as it was found."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def own_randomness() -> Iterator[None]:
    """The caller's generators go on afterwards as if nothing had been drawn."""
    before = random.getstate()
    try:
        with torch.random.fork_rng():
            yield
    finally:
        random.setstate(before)


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """On one thread, sums add in one order."""
    with torch_threads(1), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield
