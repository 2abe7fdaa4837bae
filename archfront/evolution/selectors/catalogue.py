"""The selector interface, and the selectors by name."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from archfront.common.errors import InputError
from archfront.common.plugins import find_plugin, full_name
from archfront.evolution.arrays import Costs, Indexes
from archfront.evolution.selectors.astar import AStar
from archfront.evolution.selectors.custom import CustomSelector, copy_user_code
from archfront.evolution.selectors.greedy_hypervolume import greedy_hypervolume


class Selector(Protocol):
    """Environmental selection. One selector lives for a whole run, and may keep state between calls."""

    def __call__(self, costs: Costs, keep: int) -> Indexes:
        """Return the indexes of `keep` distinct rows of `costs`, or of all the rows if there are no more."""


def _nsga2(_seed: int, _options: dict[str, Any]) -> Selector:
    from archfront.evolution.selectors.nsga2 import nsga2  # pymoo is slow to import.

    return nsga2


def _nsga3(seed: int, _options: dict[str, Any]) -> Selector:
    from archfront.evolution.selectors.nsga3 import Nsga3

    return Nsga3(seed)


def _random(seed: int, _options: dict[str, Any]) -> Selector:
    rng = np.random.default_rng(seed)
    return lambda costs, keep: rng.permutation(len(costs))[:keep]


SELECTORS: dict[str, Callable[[int, dict[str, Any]], Selector]] = {
    "hv": lambda _, __: greedy_hypervolume,
    "hv-plain": lambda _, __: greedy_hypervolume,
    "nsga3": _nsga3,
    "astar": lambda _, options: AStar(**options),
    "astar-spread": lambda _, options: replace(AStar(alpha=-1, diversity="nearest", greedy=True), **options),
    "nsga2": _nsga2,
    "random": _random,
}
"""The built-in selectors, each as a factory that takes a seed and A*'s options."""
PRESELECTING = ("hv",)
"""The selectors that use hypervolume pre-selection by default."""
EXTERNAL_BASE_CLASSES = {"pymoo": "pymoo.core.algorithm:Algorithm", "optuna": "optuna.samplers._base:BaseSampler"}


def make_selector(name: str, seed: int, astar_options: dict[str, Any], *, is_inner: bool = False) -> Selector:
    """Return a new selector. Set `is_inner` for an inner search, which must share no state with the run's."""
    code = None if name in SELECTORS else find_selector(name)
    if astar_options and name not in ("astar", "astar-spread"):
        raise InputError(f"--{next(iter(astar_options))} belongs to --selector astar, not to {name}")
    if name in SELECTORS:
        return SELECTORS[name](seed, astar_options)
    return CustomSelector(name, copy_user_code(name, code) if is_inner else code, seed)


def find_selector(name: str) -> Any:
    """Return the user's class, instance or function that `name` refers to."""
    code = None if name.startswith(("pymoo:", "optuna:")) else find_plugin("selector", name, SELECTORS)
    if code is None or library_of(code):
        raise InputError(f"{name} is not a selector; whole algorithms of pymoo and Optuna run only in `compare`")
    return code


def library_of(code: Any) -> str | None:
    """Return "pymoo" or "optuna" for a class or instance of their algorithms, without importing either library."""
    bases = {full_name(base) for base in (code if isinstance(code, type) else type(code)).__mro__}
    return next((library for library, base in EXTERNAL_BASE_CLASSES.items() if base in bases), None)
