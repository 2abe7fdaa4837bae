"""Find a pruning space by its name, or by the text of an architecture, for `spaces/catalogue.py`."""

from archfront.pruning.architecture import ARCH_PATTERN
from archfront.pruning.imagenet_space import PretrainedImageNet
from archfront.pruning.space import Pretrained
from archfront.pruning.timed.space import ADAPTED, Adapted
from archfront.spaces.space import Recognised, Space

NAMES = ("pretrained", "timm:NAME")


def find_space(name: str, *, imagenet: bool) -> Space | None:
    """Return the space `pretrained`, `timm:NAME` or `adapted:NAME`, or None for any other name."""
    if name.startswith(ADAPTED):
        return Adapted(models=(name.removeprefix(ADAPTED),))
    space_class = PretrainedImageNet if imagenet else Pretrained
    if name.startswith("timm:"):
        return space_class(models=(name.removeprefix("timm:"),))
    return space_class() if name == "pretrained" else None


def recognise(text: str) -> Recognised | None:
    """Return the space and the model that a pruned network's text names, or None for any other text."""
    if not (parts := ARCH_PATTERN.fullmatch(text)):
        return None
    model, crop = parts["model"], parts["crop"]
    default_models = (PretrainedImageNet if crop else Pretrained).default_models
    space = "pretrained" if model in default_models else f"timm:{model}"
    label = f"{model} at {parts['size']} px" + (", stock" if crop == "stock" else "")
    return Recognised(space, imagenet=bool(crop), timm_model=model, label=label if crop else None)
