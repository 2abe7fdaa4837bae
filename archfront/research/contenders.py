"""Who takes part in a comparison: our selectors, the user's, and whole algorithms of other libraries."""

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
from archfront.runs.engine import own_screen

EXAMPLES = ("pymoo:nsga2", "pymoo:moead", "pymoo:sms", "pymoo:rvea", "optuna:tpe", "optuna:gp")


@dataclass(frozen=True)
class Contender:
    options: SelectorOptions
    screen: str = "none"
    code: Any = field(default=None, compare=False)
    """The class, instance or function, unless the selector is ours."""
    fingerprint: str = ""

    @property
    def name(self) -> str:
        return self.options.selector

    @property
    def library(self) -> str | None:
        """Whose whole algorithm it is."""
        return library_of(self.code)

    def make_selector(self, seed: int, *, is_inner: bool = False) -> Selector:
        """Return a new selector. It always has its own copy of the user's code, so it may serve as a spare."""
        if self.code is None:
            return self.options.make_selector(seed)
        return CustomSelector(self.name, copy_user_code(self.name, self.code), seed)


def built_in(options: SelectorOptions, screen: str) -> Contender:
    return Contender(options, own_screen(options.selector) if screen == "auto" else screen)


def find_contender(name: str, code: Any, screen: str) -> Contender:
    """Return the contender labelled `name`. `code` is a name of ours or of a library's, or the user's own object."""
    options = SelectorOptions(selector=name)
    if isinstance(code, str):
        if code == name and name in SELECTORS:
            return built_in(options, screen)
        if code in SELECTORS:
            raise InputError(f"the selector {code} keeps its own name, and cannot be called {name}")
        code = _named(code)
    if library := library_of(code):
        return Contender(options, "none", code, _fingerprint(code) + installed_version(library))
    contender = Contender(options, "none" if screen == "auto" else screen, code, _fingerprint(code))
    contender.make_selector(0)
    return contender


def adapter_of(library: str) -> ModuleType:
    """Import the module that runs the algorithms of `pymoo` or `optuna`."""
    if library == "optuna" and not find_spec("optuna"):
        raise InputError("Optuna's samplers need Optuna: install archfront with its extra, archfront[optuna]")
    return import_module(
        f"archfront.evolution.external.{'pymoo_algorithms' if library == 'pymoo' else 'optuna_samplers'}"
    )


def _named(name: str) -> Any:
    library, _, algorithm = name.partition(":")
    if library not in ("pymoo", "optuna"):
        return find_plugin("selector", name, [*SELECTORS, *EXAMPLES])
    known = adapter_of(library).ALGORITHMS
    if algorithm not in known:
        raise unknown_name("algorithm", name, [f"{library}:{each}" for each in known])
    return known[algorithm]


def _fingerprint(code: Any) -> str:
    """Of its module's source and its own state, so that the runs of code that has since been edited are not kept.

    Where either cannot be read, as in a notebook, no run is kept.
    """
    with suppress(Exception):
        home = inspect.getmodule(code if isinstance(code, type) or inspect.isroutine(code) else type(code))
        assert home is not None
        return digest(inspect.getsource(home) + pickle.dumps(code).hex())
    return uuid.uuid4().hex
