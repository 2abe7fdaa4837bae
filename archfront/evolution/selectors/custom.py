"""A user's own selector, held to the contract that ours keep."""

import random
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from archfront.common.errors import InputError, excerpt
from archfront.evolution.arrays import Costs, Indexes


class CustomSelector:
    """From a class made without arguments that has `select(objectives, keep)`, an instance, or such a function."""

    def __init__(self, name: str, code: Any, seed: int) -> None:
        self.name, self.rng = name, np.random.default_rng(seed)
        with self._running():
            made = code() if isinstance(code, type) else code
        self.select: Any = getattr(made, "select", made)
        if not callable(self.select):
            raise InputError(f"the selector {name} has no method select(objectives, keep)")

    def __call__(self, costs: Costs, keep: int) -> Indexes:
        if len(costs) <= keep:
            return np.arange(len(costs))
        with self._running():
            answer = self.select(costs.copy(), keep)
            is_loose = isinstance(answer, Iterator | set | frozenset)
            rows = np.asarray(list(answer) if is_loose else answer)
        if fault := _fault(rows, len(costs), keep):
            raise InputError(
                f"the selector {self.name} must return {keep} distinct row indexes from 0 to {len(costs) - 1}, "
                f"and it returned {fault}"
            )
        return rows.astype(np.intp)

    @contextmanager
    def _running(self) -> Iterator[None]:
        with blaming(f"the selector {self.name}"), seeded_globals(int(self.rng.integers(2**32))):
            yield


def _fault(rows: np.ndarray, count: int, keep: int) -> str:
    if rows.ndim != 1 or (len(rows) and rows.dtype.kind not in "iu"):
        return excerpt(rows.tolist())
    if len(rows) != keep:
        return f"{len(rows)}"
    if len(outside := rows[(rows < 0) | (rows >= count)]):
        return f"the index {outside[0]}"
    return "a row twice" if len(np.unique(rows)) < keep else ""


def own_copy(name: str, code: Any) -> Any:
    """So that what an instance remembers of one search does not reach another."""
    with blaming(f"copying {name} for a search of its own (pass its class instead)"):
        return deepcopy(code)


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    """What goes wrong in a user's code is theirs to mend, so the message says where."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        theirs = [frame for frame in frames if not Path(frame.filename).is_relative_to(Path(__file__).parents[2])]
        theirs = [frame for frame in theirs if Path(frame.filename).name != "contextlib.py"]
        place = f" at {theirs[0].filename}:{theirs[0].lineno}" if theirs else ""
        raise InputError(f"{culprit} raised {type(error).__name__}{place}: {error}") from error


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Code that draws from `random` or `numpy.random` follows the run's seed, and the caller's draws go on after."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
