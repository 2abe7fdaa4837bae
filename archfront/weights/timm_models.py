"""timm's models, scored with their own preprocessing."""

import timm
from torch import nn

from archfront.common.errors import InputError
from archfront.datasets.images import Data
from archfront.training.accuracy import Accuracy, accuracies


def create_timm(name: str, pretrained: bool) -> nn.Module:
    if not timm.is_model(name):
        similar = ", ".join(timm.list_models(f"{name[:6]}*")[:8])
        raise InputError(f"timm has no model {name!r}" + (f"; it has {similar}" if similar else ""))
    try:
        return timm.create_model(name, pretrained=pretrained).eval()
    except Exception as error:  # The hub's client has errors of its own, which share no base with timm's.
        raise InputError(f"cannot load timm:{name}: {str(error).strip().splitlines()[0]}") from error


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
