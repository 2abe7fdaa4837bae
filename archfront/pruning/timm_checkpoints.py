"""Load the models to prune, with timm's weights or the user's checkpoint. Reading one runs none of its code."""

import argparse
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch

from archfront.common.errors import InputError
from archfront.common.messages import advice
from archfront.training.checkpoints import read_torch_file
from archfront.weights.source import NO_WEIGHTS
from archfront.weights.timm_models import create_timm

# As in timm, averaged weights come first.
STATE_DICT_KEYS = ("state_dict_ema", "model_ema", "state_dict", "model_state_dict", "model")
_SAFE_TYPES: list[Any] = [
    argparse.Namespace,
    np.float64(0).__reduce__()[0],
    np.dtype,
    *(type(np.dtype(kind)) for kind in ("f4", "f8", "i8")),
]
"""The types that training loops save with the weights: their arguments, and a best accuracy as a numpy scalar."""


def load_models(names: Sequence[str], checkpoint: str | None, classes: int = 0) -> dict[str, Any]:
    """Load models with timm's weights or the user's. With `classes`, each must have a classifier for that many."""
    if checkpoint == NO_WEIGHTS:
        raise InputError("--weights none leaves nothing to search: these networks are pruned from trained models")
    if checkpoint and len(names) > 1:
        raise InputError("a checkpoint is of one model, so the space must be timm:NAME")
    with torch.random.fork_rng(devices=[]):
        models: dict[str, Any] = {name: create_timm(name, pretrained=checkpoint is None) for name in names}
        for name, model in models.items():
            if checkpoint:
                _load_checkpoint(name, model, checkpoint)
            if classes not in (0, model.num_classes):
                raise InputError(
                    f"{checkpoint or name} has {model.num_classes} classes, not ImageNet's {classes}"
                    + advice("--no-imagenet", ". Give {} to fit a new classifier")
                )
    return models


def weights_origin(checkpoint: str | None) -> str:
    """Return a phrase for people that names the weights from `load_models`."""
    return f"the checkpoint {Path(checkpoint).name}" if checkpoint else "timm's pretrained weights"


def _load_checkpoint(name: str, model: Any, checkpoint: str) -> None:
    if not Path(checkpoint).is_file():
        raise InputError(f"there is no file {checkpoint} to take the weights from")
    try:
        state = _model_tensors(Path(checkpoint), list(model.state_dict()))
        head = f"{model.pretrained_cfg['classifier']}."
        # A classifier that is more than one linear layer is of no use to a search, and is left out.
        if not (classes := len(state.get(f"{head}bias", ()))):
            state = {key: tensor for key, tensor in state.items() if not key.startswith(head)}
        model.reset_classifier(classes)
        model.load_state_dict(state)
    except Exception as error:  # torch, safetensors and pickle each have errors of their own.
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"{checkpoint} is not a checkpoint of timm's {name} ({reason})") from error


def _model_tensors(path: Path, names: Sequence[str]) -> dict[str, torch.Tensor]:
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
