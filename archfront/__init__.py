"""Multi-objective architecture search for mobile networks. The names below are the whole public library."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from archfront import layers
from archfront.common.errors import InputError
from archfront.spaces.layout import Layout
from archfront.spaces.space import Space

if TYPE_CHECKING:
    from archfront.api import Result, resume, score, search

__all__ = ["InputError", "Layout", "Result", "Space", "layers", "resume", "score", "search"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that commands which need no search start quickly.
    if name in __all__:
        return getattr(import_module("archfront.api"), name)
    raise AttributeError(f"module 'archfront' has no attribute {name!r}")
