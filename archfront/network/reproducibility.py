"""Context managers that make a torch computation reproducible, and restore torch's state afterwards."""

import random
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Set torch's thread count inside the block."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def backend_setting(backend: object, name: str, value: object) -> Iterator[None]:
    """Change one setting of a part of `torch.backends` inside the block."""
    before = getattr(backend, name)
    setattr(backend, name, value)
    try:
        yield
    finally:
        setattr(backend, name, before)


@contextmanager
def preserving_random_state() -> Iterator[None]:
    """Restore Python's and torch's global random generators after the block."""
    before = random.getstate()
    try:
        with torch.random.fork_rng():
            yield
    finally:
        random.setstate(before)


@contextmanager
def seeded_torch(seed: int = 0) -> Iterator[None]:
    """Seed torch's global generator inside the block."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """Seed torch and run it on one thread, so that sums are added in the same order in any worker."""
    with torch_threads(1), seeded_torch(seed):
        yield
