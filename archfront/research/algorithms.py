"""The algorithms of a comparison: built-in selectors, the user's selectors, and pymoo's and Optuna's algorithms."""

import inspect
import pickle
import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from archfront.common.errors import InputError, unknown_name
from archfront.common.files import digest
from archfront.common.plugins import find_plugin
from archfront.common.versions import installed_version
from archfront.evolution.selectors.catalogue import SELECTORS, Selector, library_of
from archfront.evolution.selectors.custom import CustomSelector, copy_user_code
from archfront.problem.options import SelectorOptions

EXAMPLES = ("pymoo:nsga2", "pymoo:moead", "pymoo:sms", "pymoo:rvea", "optuna:tpe", "optuna:gp")


@dataclass(frozen=True)
class Algorithm:
    """A selector with its options and pre-selection, or a complete algorithm of another library."""

    options: SelectorOptions
    screen: str = "none"
    code: Any = field(default=None, compare=False)
    """The class, instance or function, unless the selector is built in."""
    fingerprint: str = ""

    @property
    def name(self) -> str:
        """The label under which it is reported."""
        return self.options.selector

    @property
    def library(self) -> str | None:
        """`pymoo` or `optuna` for a complete algorithm of that library; None for a selector."""
        return library_of(self.code)

    def make_selector(self, seed: int, *, is_inner: bool = False) -> Selector:
        """Return a new selector. Each gets its own copy of the user's object, so `is_inner` changes nothing."""
        if self.code is None:
            return self.options.make_selector(seed)
        return CustomSelector(self.name, copy_user_code(self.name, self.code), seed)


def find_algorithm(name: str, code: Any) -> Algorithm:
    """Return the algorithm labelled `name`, without pre-selection.

    `code` is a name such as `hv` or `pymoo:nsga2`, or the user's object.
    """
    options = SelectorOptions(selector=name)
    if isinstance(code, str):
        if code == name and name in SELECTORS:
            return Algorithm(options)
        if code in SELECTORS:
            raise InputError(f"the selector {code} keeps its own name, and cannot be called {name}")
        code = _named(code)
    if library := library_of(code):
        return Algorithm(options, "none", code, _fingerprint(code) + installed_version(library))
    algorithm = Algorithm(options, "none", code, _fingerprint(code))
    algorithm.make_selector(0)
    return algorithm


def adapter_of(library: str) -> ModuleType:
    """Import the module that runs the algorithms of `pymoo` or `optuna`."""
    if library == "optuna" and not find_spec("optuna"):
        raise InputError("Optuna's samplers need Optuna: install archfront with its extra, archfront[optuna]")
    return import_module(
        f"archfront.evolution.external.{'pymoo_algorithms' if library == 'pymoo' else 'optuna_samplers'}"
    )


def _named(name: str) -> Any:
    library, _, short = name.partition(":")
    if library not in ("pymoo", "optuna"):
        return find_plugin("selector", name, [*SELECTORS, *EXAMPLES])
    known = adapter_of(library).ALGORITHMS
    if short not in known:
        raise unknown_name("algorithm", name, [f"{library}:{each}" for each in known])
    return known[short]


def _fingerprint(code: Any) -> str:
    """Hash the source of an object's module and its state, so that runs of since edited code are not reused.

    Where either cannot be read, as in a notebook, the hash is random and no run is reused.
    """
    with suppress(Exception):
        home = inspect.getmodule(code if isinstance(code, type) or inspect.isroutine(code) else type(code))
        assert home is not None
        return digest(inspect.getsource(home) + pickle.dumps(code).hex())
    return uuid.uuid4().hex
