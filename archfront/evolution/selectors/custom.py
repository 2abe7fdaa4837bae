"""Run a user's selector with seeded randomness, and check what it returns."""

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
    """Adapts a user's code to the `Selector` interface.

    The code is a class made without arguments that has `select(objectives, keep)`, an instance, or such a function.
    """

    def __init__(self, name: str, code: Any, seed: int) -> None:
        self.name, self.rng = name, np.random.default_rng(seed)
        with self._user_code():
            selector = code() if isinstance(code, type) else code
        self.select: Any = getattr(selector, "select", selector)
        if not callable(self.select):
            raise InputError(f"the selector {name} has no method select(objectives, keep)")

    def __call__(self, costs: Costs, keep: int) -> Indexes:
        if len(costs) <= keep:
            return np.arange(len(costs))
        with self._user_code():
            result = self.select(costs.copy(), keep)
            needs_listing = isinstance(result, Iterator | set | frozenset)
            rows = np.asarray(list(result) if needs_listing else result)
        if mistake := _describe_mistake(rows, len(costs), keep):
            raise InputError(
                f"the selector {self.name} must return {keep} distinct row indexes from 0 to {len(costs) - 1}, "
                f"and it returned {mistake}"
            )
        return rows.astype(np.intp)

    @contextmanager
    def _user_code(self) -> Iterator[None]:
        with reporting_user_errors(f"the selector {self.name}"), seeded_globals(int(self.rng.integers(2**32))):
            yield


def _describe_mistake(rows: np.ndarray, count: int, keep: int) -> str:
    """Say how `rows` fails to be `keep` distinct indexes below `count`, or return "" if it is valid."""
    if rows.ndim != 1 or (len(rows) and rows.dtype.kind not in "iu"):
        return excerpt(rows.tolist())
    if len(rows) != keep:
        return f"{len(rows)}"
    if len(out_of_range := rows[(rows < 0) | (rows >= count)]):
        return f"the index {out_of_range[0]}"
    return "a row twice" if len(np.unique(rows)) < keep else ""


def copy_user_code(name: str, code: Any) -> Any:
    """Deep-copy a user's selector, so that its state from one search does not reach another."""
    with reporting_user_errors(f"copying {name} for a search of its own (pass its class instead)"):
        return deepcopy(code)


@contextmanager
def reporting_user_errors(culprit: str) -> Iterator[None]:
    """Turn an exception in a user's code into an `InputError` that names `culprit`, the file and the line."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        user_frames = [frame for frame in frames if _is_user_file(Path(frame.filename))]
        location = f" at {user_frames[0].filename}:{user_frames[0].lineno}" if user_frames else ""
        raise InputError(f"{culprit} raised {type(error).__name__}{location}: {error}") from error


def _is_user_file(path: Path) -> bool:
    return not path.is_relative_to(Path(__file__).parents[2]) and path.name != "contextlib.py"


@contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seed `random` and `numpy.random` inside the block, and restore the caller's states afterwards."""
    states = random.getstate(), np.random.get_state()  # noqa: NPY002
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
