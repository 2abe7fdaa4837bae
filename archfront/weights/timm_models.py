"""timm's models, scored with their own preprocessing."""

import timm
from huggingface_hub import constants as hub
from huggingface_hub.file_download import repo_folder_name
from torch import nn

from archfront.common.errors import InputError
from archfront.datasets.images import Data
from archfront.spaces.pretrained.timm_reader import require_timm_model
from archfront.training.accuracy import Accuracy, accuracies

PREFIX = "timm:"


def create_timm(name: str, pretrained: bool) -> nn.Module:
    require_timm_model(name)
    try:
        return timm.create_model(name, pretrained=pretrained).eval()
    except Exception as error:  # The hub's client has errors of its own, which share no base with timm's.
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        remedy = _how_to_copy(name) if pretrained else ""
        raise InputError(f"cannot load timm:{name}: {reason}.{remedy}") from error


def score_timm(name: str, data: Data) -> Accuracy:
    model = create_timm(name, pretrained=True)
    if model.num_classes != len(data.classes):
        raise InputError(
            f"timm:{name} has {model.num_classes} classes and {data.name} has {len(data.classes)}. "
            "For ImageNet's classes, name each folder by its WordNet id, such as n01440764"
        )
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    # A finished model learns nothing here, so a folder with no split of its own is scored whole.
    return accuracies([model], data.unsplit or data.test, transform)[0]


def _how_to_copy(name: str) -> str:
    """Empty where there are no such weights to fetch."""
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
