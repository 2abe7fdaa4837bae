"""Accuracy objectives: the measured `top1`, and `top1_pred` and `top1_w10`, which predict ImageNet top-1 for OFA."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from archfront.common.errors import InputError
from archfront.common.files import read_document
from archfront.datasets.balance import BALANCED, RECALL, class_index
from archfront.datasets.images import Data
from archfront.network.layout import Genes
from archfront.objectives.objective import Context, Kind, Objective, ObjectiveInfo, Values
from archfront.objectives.predictor import Predictor
from archfront.spaces.ofa import WIDTH
from archfront.weights.catalogue import source_of

if TYPE_CHECKING:
    from archfront.weights.source import SearchAccuracy

PREDICTED_ACCURACIES = ("top1_pred", "top1_w10")
SHIPPED = Path(__file__).with_name("ofa_top1.json")


def top1(name: str, context: Context) -> Objective:
    """Build `top1`: the accuracy measured on images held out from the training set."""
    if context.data is None:
        raise InputError(f"{name} is measured on images, so it needs --data; top1_pred is the estimate")
    accuracy = _search_accuracy(context, context.data)
    return _measured(name, accuracy, accuracy.values)


def by_class(name: str, context: Context) -> Objective:
    """Build `balanced_top1`, the mean recall of the classes, or `recall:CLASS`."""
    if context.data is None:
        raise InputError(f"{name} is measured on images, so it needs --data")
    labels = slice(None) if name == BALANCED else [class_index(name.removeprefix(RECALL), context.data.classes)]
    accuracy = _search_accuracy(context, context.data)
    if not accuracy.recalls or context.data.is_imagenet:
        raise InputError(f"{name} is for classes of your own; on ImageNet's, use top1")
    return _measured(name, accuracy, partial(_mean_recall, accuracy.recalls, labels))


def _mean_recall(recalls: Callable[[Genes], Values], labels: slice | list[int], genes: Genes) -> Values:
    return np.nanmean(recalls(genes)[:, labels], axis=1)


def _search_accuracy(context: Context, data: Data) -> "SearchAccuracy":
    """Return the measurement that all the accuracies of a problem share."""
    if "accuracy" not in context.shared:
        source = source_of(context.space)(context.space, data, context.weights, context.architectures)
        context.shared["accuracy"] = source.search_accuracy(context.epochs, context.folder)
    return context.shared["accuracy"]


def _measured(name: str, accuracy: "SearchAccuracy", values: Callable[[Genes], Values]) -> Objective:
    kind: Kind = "predicted" if accuracy.is_smoothed else "measured"
    info = ObjectiveInfo(name=name, kind=kind, unit="%", maximize=True, trust=accuracy.method, objects=accuracy.objects)
    return Objective(info, values, accuracy.job_size, (0, 100), accuracy.adapt)


def estimate(name: str, context: Context) -> Objective:
    """Build `top1_pred`, the predicted top-1, or `top1_w10`, the prediction for the same layers at width 1.0."""
    predictor = _load_predictor(context)
    if reason := _out_of_domain(name, context, predictor):
        raise InputError(f"{name} is an estimate for {predictor.domain}, and {reason}")
    if name == "top1_pred":
        errors = ", ".join(f"{check.mean_error:.2f} at {check.resolution} px" for check in predictor.checks[-7:])
        trust = (
            "Estimated top-1 with the supernet's inherited weights. Mean error in points, on networks left out "
            f"of the fit: {errors}. Fitted to: {predictor.credit}"
        )
        return Objective(ObjectiveInfo(name=name, kind="predicted", unit="%", maximize=True, trust=trust), predictor)

    def at_width_one(genes: Genes) -> Values:
        return predictor(np.where(np.arange(genes.shape[1]) == WIDTH, 10, genes))

    trust = "An unvalidated ranking, not this network's accuracy: the estimate for the same layers at width 1.0."
    return Objective(ObjectiveInfo(name=name, kind="proxy", maximize=True, trust=trust), at_width_one)


def estimate_applies(name: str, context: Context) -> bool:
    """Return whether the predictor covers every architecture that will be evaluated."""
    return not _out_of_domain(name, context, _load_predictor(context))


def _load_predictor(context: Context) -> Predictor:
    return read_document(context.predictor or SHIPPED, Predictor, "predictor")


def _out_of_domain(name: str, context: Context, predictor: Predictor) -> str | None:
    """Return why the predictor does not cover the context's architectures, or None if it does."""
    space, genes = context.space, context.architectures
    if name not in space.quality_objectives:
        return f"this is the {space.name} space"
    if space.classes != 1000 and not context.predictor:
        return f"these networks have {space.classes} classes, not ImageNet's; use top1"
    axes = space.searched_axes() if genes is None else space.axis_values(genes)
    resolutions, widths = np.unique(axes["resolution"]), np.unique(axes["width"])
    for resolution in resolutions:
        if not predictor.covers(resolution):
            return f"{resolution} px is outside that"
    for width in widths if name == "top1_pred" else [1.0]:
        if width != predictor.width:
            return f"width {width} is outside that" + ("; top1_w10 ranks width 1.2" if predictor.width == 1 else "")
    return None
