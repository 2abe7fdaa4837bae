"""The pretrained spaces by name, and by the text of an architecture. `spaces/catalogue.py` asks here."""

from archfront.pruning.cuts import SPELLING
from archfront.pruning.imagenet_space import PretrainedImageNet
from archfront.pruning.space import Pretrained
from archfront.spaces.space import Recognised, Space

NAMES = ("pretrained", "timm:NAME")


def find_space(name: str, *, imagenet: bool) -> Space | None:
    """Return the space `pretrained` or `timm:NAME`, or None for any other name."""
    kind = PretrainedImageNet if imagenet else Pretrained
    if name.startswith("timm:"):
        return kind(models=(name.removeprefix("timm:"),))
    return kind() if name == "pretrained" else None


def recognise(text: str) -> Recognised | None:
    """Read the text of a pruned network, or return None for any other text."""
    if not (parts := SPELLING.fullmatch(text)):
        return None
    model, crop = parts["model"], parts["crop"]
    default_models = (PretrainedImageNet if crop else Pretrained).default_models
    space = "pretrained" if model in default_models else f"timm:{model}"
    label = f"{model} at {parts['size']} px" + (", stock" if crop == "stock" else "")
    return Recognised(space, imagenet=bool(crop), timm_model=model, label=label if crop else None)
