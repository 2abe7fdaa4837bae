"""The one place where imports are put off, so that a command waits only for the libraries that it uses.

After `from archfront.training import trainer`, a module of `SLOW_MODULES` loads when one of its names is first used.
"""

from importlib import import_module
from typing import Any

SLOW_MODULES = {
    "api": ("result",),
    "deploy.backends": ("exported_modules",),
    "common": ("repeatable",),
    "deploy.devices": ("counting", "fitting", "measure", "note10", "this_machine"),
    "evolution.selectors": ("catalogue",),
    "nasgraph": ("expected", "probe", "score", "tracing"),
    "objectives": ("predictor_fit",),
    "objectives.proxies": ("inputs",),
    "problem": ("score_table", "settings"),
    "reports": ("tables", "terminal"),
    "network": ("module",),
    "pruning": ("timm_reader",),
    "research": ("points",),
    "training": ("accuracy", "batches"),
    "weights": ("supernet", "timm_models"),
    "winners": ("whole_models", "builder", "files", "networks", "trained"),
}


class _Deferred:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(import_module(self._name), attribute)

    def __reduce__(self) -> tuple[Any, ...]:
        return deferred, (self._name,)


def deferred(name: str) -> Any:
    """A stand-in for a module. It stays out of `sys.modules`, which torch walks while it loads."""
    return _Deferred(name)


def defer_slow_modules() -> None:
    for package, modules in SLOW_MODULES.items():
        parent = import_module(f"archfront.{package}")
        for module in modules:
            vars(parent).setdefault(module, deferred(f"{parent.__name__}.{module}"))
