"""Multi-objective architecture search for mobile networks. The names below are the whole public library."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from archfront.common.deferred import defer_slow_modules

if TYPE_CHECKING:
    from archfront import layers
    from archfront.api.devices import profile, verify
    from archfront.api.graphs import graph
    from archfront.api.images import data, predict
    from archfront.api.networks import evaluate, export, train
    from archfront.api.points import attainment, epsilon, hypervolume, igd_plus, select
    from archfront.api.result import Result
    from archfront.api.runs import report, resume, score, search
    from archfront.api.studies import compare, fit, validate
    from archfront.api.study import Study
    from archfront.common.errors import InputError
    from archfront.network.layout import Layout
    from archfront.spaces.space import Space

__all__ = [
    "InputError",
    "Layout",
    "Result",
    "Space",
    "Study",
    "attainment",
    "compare",
    "data",
    "epsilon",
    "evaluate",
    "export",
    "fit",
    "graph",
    "hypervolume",
    "igd_plus",
    "layers",
    "predict",
    "profile",
    "report",
    "resume",
    "score",
    "search",
    "select",
    "train",
    "validate",
    "verify",
]

_HOMES = {
    "api.devices": ("profile", "verify"),
    "api.graphs": ("graph",),
    "api.images": ("data", "predict"),
    "api.networks": ("evaluate", "export", "train"),
    "api.points": ("attainment", "epsilon", "hypervolume", "igd_plus", "select"),
    "api.result": ("Result",),
    "api.runs": ("report", "resume", "score", "search"),
    "api.studies": ("compare", "fit", "validate"),
    "api.study": ("Study",),
    "common.errors": ("InputError",),
    "network.layout": ("Layout",),
    "spaces.space": ("Space",),
}

defer_slow_modules()
# These libraries report to their makers unless they are told otherwise before they load.
for _switch in ("ORT_DISABLE_TELEMETRY", "OPENVINO_TELEMETRY_OPTOUT", "HF_HUB_DISABLE_TELEMETRY"):
    os.environ.setdefault(_switch, "1")

if not TYPE_CHECKING:  # Type checkers would otherwise take any misspelt name for one of these.

    def __getattr__(name: str) -> Any:
        if name == "layers":
            return import_module("archfront.layers")
        for home, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"archfront.{home}"), name)
        raise AttributeError(f"module 'archfront' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
