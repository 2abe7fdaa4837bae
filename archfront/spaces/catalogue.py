"""Spaces by name."""

import re
from dataclasses import fields, replace
from importlib import import_module
from typing import Any

from archfront.common.errors import InputError
from archfront.common.plugins import find_plugin
from archfront.spaces.darts import Darts
from archfront.spaces.nb201 import Nb201
from archfront.spaces.nds import NDS_SPACES, nds_space_of
from archfront.spaces.ofa import Ofa
from archfront.spaces.space import Recognised, Space
from archfront.spaces.transnas import TransNas
from archfront.spaces.vit.space import Vit

SPACES: dict[str, type[Space]] = {space.name: space for space in (Ofa, Darts, Nb201, TransNas, Vit, *NDS_SPACES)}
DEFAULT_SPACE = Ofa.name
PRETRAINED = "archfront.pruning.catalogue"
"""The pretrained spaces plug in by name, as a user's do, so that nothing else depends on `pruning`."""


def find_space(name: str | None, *, imagenet: bool = False) -> type[Space] | Space:
    """A built-in space, an entry point of `archfront.spaces`, or `module:name` of a class or a factory."""
    name, pretrained = name or DEFAULT_SPACE, import_module(PRETRAINED)
    found = (
        SPACES.get(name)
        or pretrained.find_space(name, imagenet=imagenet)
        or find_plugin("space", name, [*SPACES, *pretrained.NAMES])
    )
    if callable(found) and not isinstance(found, type):
        try:
            found = found()
        except Exception as error:
            raise InputError(f"cannot make a space with {name}: {type(error).__name__}: {error}") from error
    if not (isinstance(found, Space) or (isinstance(found, type) and issubclass(found, Space))):
        raise InputError(f"{name} is not a subclass of archfront.Space, nor a function that returns one")
    return found


def make_space(kind: type[Space] | Space, **options: Any) -> Space:
    """An option that is None keeps the space's default. `resolutions` also sets a space's one `resolution`."""
    name = kind.name
    known = {field.name for field in fields(kind)}
    given = {option: value for option, value in options.items() if value is not None}
    is_oblong = any(isinstance(size, tuple) for size in given.get("resolutions", ()))
    # Another space's own `channels` are those of its layers.
    if not kind.takes_any_image and (given.pop("channels", 3) != 3 or is_oblong):
        raise InputError(f"the {name} space takes square colour images; the pretrained spaces take others too")
    if given.get("stem") == "cifar":
        given.setdefault("resolutions", (32,))
    if "resolution" in known and "resolutions" in given:
        given["resolution"], *others = given.pop("resolutions")
        if others:
            raise InputError(f"the {name} space takes one resolution, not several")
        if not 8 <= given["resolution"] <= 1024:
            raise InputError(f"resolution is {given['resolution']}, not from 8 to 1024")
    if "small_images" not in known:
        given.pop("small_images", None)
    if unknown := given.keys() - known:
        raise InputError(f"the {name} space has no {min(unknown).removesuffix('s')} to set")
    return replace(kind, **given) if isinstance(kind, Space) else kind(**given)


def recognise(text: str, *others: str) -> Recognised | None:
    """Find the built-in space that an architecture's text belongs to. `others` tell NDS's spaces apart."""
    name = _space_name(text.strip(), others)
    return Recognised(name) if name else import_module(PRETRAINED).recognise(text.strip())


def _space_name(text: str, others: tuple[str, ...]) -> str | None:
    if re.match(r"(\w+\.)?Genotype", text):
        return nds_space_of([text, *others]) if "depth=" in text else Darts.name
    if text.startswith("64-41414-"):
        return TransNas.name
    if text.startswith("{") and "embed_dim" in text:
        return Vit.name
    if text.startswith("{"):
        return Darts.name if "normal_concat" in text else Ofa.name
    return Nb201.name if text.startswith(("|", "(")) and text.endswith(("|", ")")) else None
