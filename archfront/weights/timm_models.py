"""Load timm's models, and score them with their own preprocessing."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import constants as hub
from huggingface_hub.file_download import repo_folder_name
from torch import nn

from archfront.common.advice import advice
from archfront.common.errors import InputError
from archfront.datasets.images import Data
from archfront.training.accuracy import Accuracy, accuracies
from archfront.weights.source import NO_WEIGHTS
from archfront.weights.user_checkpoints import model_tensors

PREFIX = "timm:"


def require_timm_model(name: str) -> None:
    """Raise InputError, listing similar names, unless timm has this model."""
    if not timm.is_model(name):
        similar = ", ".join(timm.list_models(f"{name[:6]}*")[:8])
        raise InputError(f"timm has no model {name!r}" + (f"; it has {similar}" if similar else ""))


def create_timm(name: str, pretrained: bool) -> nn.Module:
    """Create a timm model in evaluation mode. If its download fails, the InputError says how to work offline."""
    require_timm_model(name)
    try:
        return timm.create_model(name, pretrained=pretrained).eval()
    except Exception as error:  # The hub's client has errors of its own, which share no base with timm's.
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        remedy = _offline_advice(name) if pretrained else ""
        raise InputError(f"cannot load timm:{name}: {reason}.{remedy}") from error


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


def score_timm(name: str, data: Data) -> Accuracy:
    """Score a pretrained timm model on the test images, with timm's own transform."""
    model = create_timm(name, pretrained=True)
    # Classes named by numbers are sorted as text, which is not the order of any model's outputs.
    if model.num_classes != len(data.classes) or all(map(str.isdecimal, data.classes)):
        raise InputError(
            f"timm:{name} has {model.num_classes} classes, and {data.name} has {len(data.classes)} of its own. If "
            "they are ImageNet's, label them with WordNet ids such as n01440764, or from 0 to 999 and give --imagenet"
        )
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return accuracies([model], data.test, transform)[0]


def _load_checkpoint(name: str, model: Any, checkpoint: str) -> None:
    if not Path(checkpoint).is_file():
        raise InputError(f"there is no file {checkpoint} to take the weights from")
    try:
        state = model_tensors(Path(checkpoint), list(model.state_dict()))
        head = f"{model.pretrained_cfg['classifier']}."
        # A classifier that is more than one linear layer is of no use to a search, and is left out.
        if not (classes := len(state.get(f"{head}bias", ()))):
            state = {key: tensor for key, tensor in state.items() if not key.startswith(head)}
        model.reset_classifier(classes)
        model.load_state_dict(state)
    except Exception as error:  # torch, safetensors and pickle each have errors of their own.
        reason = " ".join(str(error).split())[:300]
        raise InputError(f"{checkpoint} is not a checkpoint of timm's {name} ({reason})") from error


def _offline_advice(name: str) -> str:
    """Return advice on getting a model's weights offline, or an empty string if none are published."""
    architecture = name.partition(".")[0]
    published = timm.list_pretrained(f"{architecture}.*")
    if name not in published and not (name == architecture and published):
        return f" timm has weights for {', '.join(published)}" if published else ""
    repository = timm.get_pretrained_cfg(name).hf_hub_id
    if not repository:
        return ""
    folder = repo_folder_name(repo_id=repository, repo_type="model")
    return (
        f" To work offline, run `hf download {repository}` on a machine that reaches huggingface.co, "
        f"copy its folder ~/.cache/huggingface/hub/{folder}, following links (cp -rL), "
        f"into {hub.HF_HUB_CACHE} here, and set HF_HUB_OFFLINE=1"
    )
