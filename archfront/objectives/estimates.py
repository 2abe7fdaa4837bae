"""`top1_pred` and `top1_w10`: estimates of ImageNet accuracy in the OFA space."""

from pathlib import Path

import numpy as np

from archfront.common.errors import InputError
from archfront.common.files import read_document
from archfront.network.layout import Genes
from archfront.objectives.objective import About, Context, Objective, Values
from archfront.objectives.predictor import Predictor
from archfront.spaces.ofa import WIDTH

ESTIMATES = ("top1_pred", "top1_w10")
SHIPPED = Path(__file__).with_name("ofa_top1.json")


def estimate(name: str, context: Context) -> Objective:
    predictor = _predictor(context)
    if reason := _why_not(name, context, predictor):
        raise InputError(f"{name} is an estimate for {predictor.domain}, and {reason}")
    if name == "top1_pred":
        errors = ", ".join(f"{check.mean_error:.2f} at {check.resolution} px" for check in predictor.checks[-7:])
        trust = (
            "Estimated top-1 with the supernet's inherited weights. Mean error in points, on networks left out "
            f"of the fit: {errors}. Fitted to: {predictor.credit}"
        )
        return Objective(About(name=name, kind="predicted", unit="%", maximize=True, trust=trust), predictor)

    def at_width_one(genes: Genes) -> Values:
        return predictor(np.where(np.arange(genes.shape[1]) == WIDTH, 10, genes))

    trust = "An unvalidated ranking, not this network's accuracy: the estimate for the same layers at width 1.0."
    return Objective(About(name=name, kind="proxy", maximize=True, trust=trust), at_width_one)


def estimate_applies(name: str, context: Context) -> bool:
    """Whether it covers every architecture asked about."""
    return not _why_not(name, context, _predictor(context))


def _predictor(context: Context) -> Predictor:
    return read_document(context.predictor or SHIPPED, Predictor, "predictor")


def _why_not(name: str, context: Context, predictor: Predictor) -> str | None:
    space, genes = context.space, context.architectures
    if name not in space.known_qualities:
        return f"this is the {space.name} space"
    if space.classes != 1000 and not context.predictor:
        return f"these networks have {space.classes} classes, not ImageNet's; use top1"
    axes = space.searched_axes() if genes is None else space.axes_of(genes)
    resolutions, widths = np.unique(axes["resolution"]), np.unique(axes["width"])
    for resolution in resolutions:
        if not predictor.covers(resolution):
            return f"{resolution} px is outside that"
    for width in widths if name == "top1_pred" else [1.0]:
        if width != predictor.width:
            return f"width {width} is outside that" + ("; top1_w10 ranks width 1.2" if predictor.width == 1 else "")
    return None
