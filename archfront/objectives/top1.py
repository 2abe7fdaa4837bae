"""`top1`: accuracy measured on images held out from the training set."""

from archfront.common.errors import InputError
from archfront.objectives.objective import About, Context, Objective


def top1(name: str, context: Context) -> Objective:
    if context.data is None:
        raise InputError(f"{name} is measured on images, so it needs --data; top1_pred is the estimate")
    from archfront.spaces.ofa import Ofa
    from archfront.weights.ofa_source import TOGETHER, InheritedAccuracy, trained_accuracy

    space, data = context.space, context.data
    held_out = f"Top-1 on {len(data.search_split[1])} images held out from the training set"
    if isinstance(space, Ofa):
        measure = InheritedAccuracy(space, data, context.weights, context.epochs, context.folder)
        if measure.needs_training and context.folder is None:
            raise InputError(f"{name} needs a trained supernet here: use `archfront search` or `archfront evaluate`")
        about = _about(name, f"{held_out}, with weights inherited from {measure.origin}.")
        return Objective(about, measure, TOGETHER, (0, 100), measure.adapt if measure.needs_training else None)
    about = _about(name, f"{held_out}, after a short training from scratch.")
    return Objective(about, trained_accuracy(space, data, context.epochs), 1, (0, 100))


def _about(name: str, trust: str) -> About:
    return About(name=name, kind="measured", unit="%", maximize=True, trust=trust)
