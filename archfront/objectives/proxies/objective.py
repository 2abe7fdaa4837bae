"""The published zero-cost proxies, as objectives."""

import numpy as np

from archfront.common.messages import log
from archfront.datasets.images import Data
from archfront.objectives import costs
from archfront.objectives.objective import Context, Objective, ObjectiveInfo

PROXIES = (
    "zico",
    "naswot",
    "relu_logdet",
    "jacob_cov",
    "grad_norm",
    "snip",
    "grasp",
    "fisher",
    "synflow",
    "swap",
    "az_nas",
)
AZ_SCORES = ("az_expressivity", "az_progressivity", "az_trainability")
TRUST = "A training-free score of the network with random weights, not an accuracy."


def proxy(name: str, context: Context) -> Objective:
    """Build one of `PROXIES` or `AZ_SCORES`."""
    from archfront.objectives.proxies.inputs import proxy_values  # It imports torch.

    if name == "az_nas":
        return _az_nas(name, context)
    source = "It needs no images." if name in ("synflow", *AZ_SCORES) else describe_inputs(name, context)
    info = ObjectiveInfo(name=name, kind="proxy", maximize=True, trust=f"{TRUST} {source}")
    space = context.space.miniature(context.surrogate) if name == "swap" else context.space
    return Objective(info, proxy_values(name, space, training_data(context), context.seed), job_size=1)


def training_data(context: Context) -> Data | None:
    """Return the data, or None if it has only test images, which must play no part in choosing a network."""
    return context.data if context.data and (context.data.training or context.data.validation) else None


def describe_inputs(name: str, context: Context) -> str:
    """Return a sentence that says what a proxy is computed on, and log a warning if that is noise."""
    if data := training_data(context):
        return f"Computed on training images of {data.name}."
    remedy = f"{context.data.name} has only test images" if context.data else "pass --data"
    log.warning("%s is meant for images and is being given noise; %s", name, remedy)
    return "Computed on Gaussian noise."


def _az_nas(name: str, context: Context) -> Objective:
    macs = costs.macs("macs", context)
    size = Objective(macs.info.model_copy(update={"name": "az_complexity", "maximize": True}), macs.values)
    trust = (
        f"{TRUST} It sums the logarithms of four ranks: among a file's rows, or in a search among a fixed sample. "
        "It needs no images."
    )
    return Objective(
        ObjectiveInfo(name=name, kind="proxy", maximize=True, trust=trust),
        lambda ranks: np.log(ranks.prod(axis=1)),
        job_size=1,
        parts=(*(proxy(part, context) for part in AZ_SCORES), size),
    )
