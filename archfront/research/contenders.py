"""Who takes part in a comparison: our selectors, the user's, and whole algorithms of other libraries."""

import inspect
import pickle
import uuid
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from archfront.common.deferred import deferred
from archfront.common.errors import InputError, unknown_name
from archfront.common.files import digest
from archfront.common.plugins import find_plugin, short_name
from archfront.common.versions import installed_version
from archfront.evolution.outside import optuna_samplers
from archfront.evolution.selectors.catalogue import SCREENED, SELECTORS, Selector, SelectorSettings, library_of
from archfront.evolution.selectors.custom import CustomSelector, own_copy

pymoo_algorithms = deferred("archfront.evolution.outside.pymoo_algorithms")

EXAMPLES = ("pymoo:nsga2", "pymoo:moead", "pymoo:sms", "pymoo:rvea", "optuna:tpe", "optuna:gp")


@dataclass(frozen=True)
class Contender:
    options: SelectorSettings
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

    @property
    def key(self) -> str:
        """Stored runs are found by it. For one of ours with its own screen, it is the key of its options."""
        is_usual = self.code is None and self.screen == _own_screen(self.name)
        return self.options.key if is_usual else f"({self.options.key}, '{self.screen}', '{self.fingerprint}')"

    def make_selector(self, seed: int) -> Selector:
        if self.code is None:
            return self.options.make_selector(seed)
        return CustomSelector(self.name, own_copy(self.name, self.code), seed)


def built_in(options: SelectorSettings, screen: str | None) -> Contender:
    return Contender(options, _own_screen(options.selector) if screen in (None, "auto") else screen or "")


def find_contender(name: str, given: Mapping[str, Any], screen: str | None) -> Contender:
    """`given` has what the caller passed under a label of its own."""
    options, code = SelectorSettings(selector=name), given.get(name, name)
    if isinstance(code, str):
        if code == name and name in SELECTORS:
            return built_in(options, screen)
        if code in SELECTORS:
            raise InputError(f"the selector {code} keeps its own name, and cannot be called {name}")
        code = _named(code)
    if library := library_of(code):
        return Contender(options, "none", code, _fingerprint(code) + installed_version(library))
    contender = Contender(options, "none" if screen in (None, "auto") else screen or "", code, _fingerprint(code))
    contender.make_selector(0)
    return contender


def labelled(selectors: list[Any]) -> dict[str, Any]:
    """A name is its own label, and an object's is that of its class or function, numbered if it is taken."""
    labels: dict[str, Any] = {}
    taken = {*SELECTORS, *(each for each in selectors if isinstance(each, str))}
    for each in selectors:
        label, number = each if isinstance(each, str) else short_name(each), 1
        while not isinstance(each, str) and (label in taken or label in labels):
            number += 1
            label = f"{short_name(each)}-{number}"
        labels[label] = each
    return labels


def _own_screen(name: str) -> str:
    return "gain" if name in SCREENED else "none"


def _named(name: str) -> Any:
    library, _, algorithm = name.partition(":")
    if library not in ("pymoo", "optuna"):
        return find_plugin("selector", name, [*SELECTORS, *EXAMPLES])
    known = pymoo_algorithms.ALGORITHMS if library == "pymoo" else optuna_samplers.SAMPLERS
    if algorithm not in known:
        raise unknown_name("algorithm", name, [f"{library}:{each}" for each in known])
    if library == "pymoo":
        return known[algorithm]
    if not find_spec("optuna"):
        raise InputError(f"{name} needs Optuna: install archfront with its extra, archfront[optuna]")
    return getattr(optuna_samplers.optuna.samplers, known[algorithm])


def _fingerprint(code: Any) -> str:
    """Of its module's source and its own state, so that the runs of code that has since been edited are not kept.

    Where either cannot be read, as in a notebook, no run is kept.
    """
    with suppress(Exception):
        home = inspect.getmodule(code if isinstance(code, type) or inspect.isroutine(code) else type(code))
        assert home is not None
        return digest(inspect.getsource(home) + pickle.dumps(code).hex())
    return uuid.uuid4().hex
