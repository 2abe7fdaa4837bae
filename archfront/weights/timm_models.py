"""Load timm's models, and score them with their own preprocessing."""

import timm
from huggingface_hub import constants as hub
from huggingface_hub.file_download import repo_folder_name
from torch import nn

from archfront.common.errors import InputError
from archfront.datasets.images import Data
from archfront.training.accuracy import Accuracy, accuracies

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
