"""The small pretrained network that looks at a data set's photos while they are read."""

from typing import Any

from archfront.common.errors import InputError

SMALL_MODEL = "mobilenetv3_small_100"


def load_small_model(purpose: str, remedy: str) -> Any:
    """Return timm's model in evaluation mode, or raise InputError that says what it was for and what to do."""
    import timm
    import torch

    try:
        with torch.random.fork_rng(devices=[]):
            return timm.create_model(SMALL_MODEL, pretrained=True).eval()
    except Exception as error:  # The hub's client has errors of its own, which share no base with timm's.
        raise InputError(
            f"timm's {SMALL_MODEL} could not be loaded ({type(error).__name__}) to {purpose}. Go online once{remedy}"
        ) from error
