"""A user's own objective: a plain function of a torch module, which may also ask for images and labels."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from archfront.common import repeatable
from archfront.common.errors import InputError, excerpt
from archfront.common.plugins import find_plugin
from archfront.network.layout import Genes
from archfront.objectives.objective import About, Context, Objective, Values
from archfront.objectives.proxies import inputs
from archfront.objectives.proxies.objective import announced_images, training_data

BATCH = ("images", "labels")


def custom_objective(name: str, context: Context, built_in: Iterable[str]) -> Objective:
    function = find_plugin("objective", name, built_in)
    if not callable(function):
        raise InputError(f"the objective {name} is not a function")
    declared, wanted = _declared_direction(name, function), _wanted(name, function)
    if declared is False and name in context.maximized:
        raise InputError(f"{name} is named in --maximize, but declares maximize = False")
    space, data, seed = context.space, training_data(context), context.seed
    trust = "The user's own function, called on the network with random weights."
    if wanted:
        trust += f" {announced_images(name, context)}"
    about = About(name=name, kind="custom", maximize=declared or name in context.maximized, trust=trust)

    def value(row: Genes) -> Any:
        if not wanted:
            return function(space.module(row, seed))
        network, *batch = inputs.network_and_batch(space, data, seed, row)
        # Copies, since the batch is every network's.
        given = {parameter: batch[BATCH.index(part)].clone() for parameter, part in wanted.items()}
        ordered = [given.pop(each) for each in wanted if each.kind == each.POSITIONAL_ONLY]
        return function(network, *ordered, **{parameter.name: tensor for parameter, tensor in given.items()})

    def values(genes: Genes) -> Values:
        with repeatable.repeatable(seed):
            return np.array([float(_detached(value(row))) for row in genes])

    return Objective(about, values, job_size=1, declares_direction=declared is not None)


def _detached(number: Any) -> Any:
    return number.detach() if hasattr(number, "detach") else number


def _declared_direction(name: str, function: Callable[..., Any]) -> bool | None:
    declared = getattr(function, "maximize", None)
    if not isinstance(declared, bool | None):
        raise InputError(f"{name}.maximize is {excerpt(declared)}, not True or False")
    return declared


def _wanted(name: str, function: Callable[..., Any]) -> dict[inspect.Parameter, str]:
    """The part of the batch for each parameter after the network: by its name, or else by its place."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[1:]
    except ValueError:
        return {}  # Some of Python's own functions do not say what they take.
    asking = [
        each.replace(default=each.empty, annotation=each.empty)
        for each in parameters
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
        and (each.name in BATCH or each.default is each.empty)
    ]
    if len(asking) > len(BATCH):
        names = ", ".join(each.name for each in asking)
        raise InputError(f"{name} asks for {names}, but after its network an objective can take only images and labels")
    unnamed = (part for part in BATCH if all(each.name != part for each in asking))
    return {each: each.name if each.name in BATCH else next(unnamed) for each in asking}
