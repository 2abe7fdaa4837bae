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
USUAL_ENTRIES = ("state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model")
_BESIDE_TENSORS: list[Any] = [
    argparse.Namespace,
    np.float64(0).__reduce__()[0],
    np.dtype,
    *(type(np.dtype(kind)) for kind in ("f4", "f8", "i8")),
]
"""What loops save with the weights: their arguments, and a best accuracy as a numpy scalar."""


def model_tensors(path: Path, names: Sequence[str]) -> dict[str, torch.Tensor]:
    """Return the tensors of the model that has most of `names`, without a wrapper's prefix such as `model.`."""
    content, first_name = _read(path), names[0]
    entries = [content[name] for name in USUAL_ENTRIES if isinstance(content.get(name), Mapping)][:1]
    entries = entries or [content, *(each for each in content.values() if isinstance(each, Mapping))]
    found = [
        (entry, name.removesuffix(first_name))
        for entry in entries
        for name in map(str, entry)
        if f".{name}".endswith(f".{first_name}")
    ]
    if not found:
        raise InputError(f"it has no tensor {first_name}; its entries begin with {list(entries[0])[:3]}")
    # A ResNet's blocks each have a `conv1.weight` too.
    shared = [sum(prefix + name in entry for name in names) for entry, prefix in found]
    found = [place for place, count in zip(found, shared, strict=True) if count == max(shared)]
    if len(found) > 1:
        raise InputError(f"it holds {len(found)} models, each with {first_name}; save the one that is meant")
    ((entry, prefix),) = found
    return {name.removeprefix(prefix): tensor for name, tensor in entry.items() if name.startswith(prefix)}


def _read(path: Path) -> Mapping[str, Any]:
    if path.suffix == ".safetensors":
        return safetensors.torch.load_file(path)
    with torch.serialization.safe_globals(_BESIDE_TENSORS):
        return read_torch_file(path, remedy="save the model's state_dict() alone")
