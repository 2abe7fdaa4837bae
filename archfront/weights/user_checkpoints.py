"""Find a model's tensors in a checkpoint, as common training loops save them. Reading one runs none of its code."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from archfront.common.errors import InputError
from archfront.training.checkpoints import read_torch_file

# As in timm, averaged weights come first.
STATE_DICT_KEYS = ("state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model")
_SAFE_TYPES: list[Any] = [
    argparse.Namespace,
    np.float64(0).__reduce__()[0],
    np.dtype,
    *(type(np.dtype(kind)) for kind in ("f4", "f8", "i8")),
]
"""The types that training loops save with the weights: their arguments, and a best accuracy as a numpy scalar."""


def model_tensors(path: Path, names: Sequence[str]) -> dict[str, torch.Tensor]:
    """Return the tensors of the model that has most of `names`, without a wrapper's prefix such as `model.`."""
    content, first_name = _read(path), names[0]
    entries = [content[name] for name in STATE_DICT_KEYS if isinstance(content.get(name), Mapping)][:1]
    entries = entries or [content, *(value for value in content.values() if isinstance(value, Mapping))]
    candidates = [
        (entry, name.removesuffix(first_name))
        for entry in entries
        for name in map(str, entry)
        if f".{name}".endswith(f".{first_name}")
    ]
    if not candidates:
        raise InputError(f"it has no tensor {first_name}; its entries begin with {list(entries[0])[:3]}")
    # A ResNet's blocks each have a `conv1.weight` too.
    matches = [sum(prefix + name in entry for name in names) for entry, prefix in candidates]
    candidates = [candidate for candidate, count in zip(candidates, matches, strict=True) if count == max(matches)]
    if len(candidates) > 1:
        raise InputError(f"it holds {len(candidates)} models, each with {first_name}; save the one that is meant")
    ((entry, prefix),) = candidates
    return {name.removeprefix(prefix): tensor for name, tensor in entry.items() if name.startswith(prefix)}


def _read(path: Path) -> Mapping[str, Any]:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    with torch.serialization.safe_globals(_SAFE_TYPES):
        return read_torch_file(path, remedy="save the model's state_dict() alone")
