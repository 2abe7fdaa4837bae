"""`top1`: accuracy measured on images held out from the training set."""

from archfront.common.errors import InputError
from archfront.objectives.objective import About, Context, Objective
from archfront.weights.catalogue import source_of


def top1(name: str, context: Context) -> Objective:
    if context.data is None:
        raise InputError(f"{name} is measured on images, so it needs --data; top1_pred is the estimate")
    source = source_of(context.space)(context.space, context.data, context.weights, context.architectures)
    accuracy = source.search_accuracy(context.epochs, context.folder)
    about = About(name=name, kind="measured", unit="%", maximize=True, trust=accuracy.method)
    return Objective(about, accuracy.values, accuracy.job_size, (0, 100), accuracy.adapt)
