"""Find a search space by its name, or by the text of one of its architectures."""

import re
from dataclasses import fields, replace
from importlib import import_module
from typing import Any

from archfront.common.errors import InputError
from archfront.common.plugins import find_plugin
from archfront.spaces.darts import Darts
from archfront.spaces.nb201 import Nb201
from archfront.spaces.nds import NDS_SPACES, recognise_nds_space
from archfront.spaces.ofa import Ofa
from archfront.spaces.space import Recognised, Space
from archfront.spaces.transnas import TransNas
from archfront.spaces.vit.space import Vit

SPACES: dict[str, type[Space]] = {space.name: space for space in (Ofa, Darts, Nb201, TransNas, Vit, *NDS_SPACES)}
DEFAULT_SPACE = Ofa.name
PRETRAINED = "archfront.pruning.catalogue"
"""The module of the pretrained spaces. It is loaded by name, like a plugin, so that nothing imports `pruning`."""


def find_space(name: str | None, *, imagenet: bool = False) -> type[Space] | Space:
    """Return the named space: a built-in, an entry point of `archfront.spaces`, or a `module:name`.

    A plugin may be a `Space` class, an instance, or a function that returns either.
    """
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
    """Instantiate a space class, or copy an instance, with `options` as its fields.

    An option that is None keeps the space's default. `resolutions` also sets the field of a space that has a single
    `resolution`.
    """
    name = kind.name
    field_names = {field.name for field in fields(kind)}
    given = {option: value for option, value in options.items() if value is not None}
    is_non_square = any(isinstance(size, tuple) for size in given.get("resolutions", ()))
    # In these spaces a `channels` field is the layers' width, so the image's channel count is not passed on.
    if not kind.takes_any_image and (given.pop("channels", 3) != 3 or is_non_square):
        raise InputError(f"the {name} space takes square colour images; the pretrained spaces take others too")
    if given.get("stem") == "cifar":
        given.setdefault("resolutions", (32,))
    if "resolution" in field_names and "resolutions" in given:
        given["resolution"], *others = given.pop("resolutions")
        if others:
            raise InputError(f"the {name} space takes one resolution, not several")
        if not 8 <= given["resolution"] <= 1024:
            raise InputError(f"resolution is {given['resolution']}, not from 8 to 1024")
    if "small_images" not in field_names:
        given.pop("small_images", None)
    if unknown := given.keys() - field_names:
        raise InputError(f"the {name} space has no {min(unknown).removesuffix('s')} to set")
    return replace(kind, **given) if isinstance(kind, Space) else kind(**given)


def recognise(text: str, *others: str) -> Recognised | None:
    """Return the built-in space that an architecture's text belongs to, or None.

    `others` are more architectures of the same file, which help to tell the NDS spaces apart.
    """
    name = _space_name(text.strip(), others)
    return Recognised(name) if name else import_module(PRETRAINED).recognise(text.strip())


def _space_name(text: str, others: tuple[str, ...]) -> str | None:
    if re.match(r"(\w+\.)?Genotype", text):
        return recognise_nds_space([text, *others]) if "depth=" in text else Darts.name
    if text.startswith("64-41414-"):
        return TransNas.name
    if text.startswith("{") and "embed_dim" in text:
        return Vit.name
    if text.startswith("{"):
        return Darts.name if "normal_concat" in text else Ofa.name
    if text.startswith(("|", "(")) and text.endswith(("|", ")")):
        return Nb201.name
    return None
