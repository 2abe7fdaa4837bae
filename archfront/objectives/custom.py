"""A user's own objective: a function of a torch module, which may also take images and labels."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from archfront.common.errors import InputError, excerpt
from archfront.common.plugins import find_plugin
from archfront.network.layout import Genes
from archfront.objectives.objective import Context, Objective, ObjectiveInfo, Values
from archfront.objectives.proxies.objective import describe_inputs, training_data

BATCH_PARTS = ("images", "labels")


def custom_objective(name: str, context: Context, built_in: Iterable[str]) -> Objective:
    """Build an objective from `module:function` or an entry point. `built_in` lists the names that errors suggest."""
    function = find_plugin("objective", name, built_in)
    if not callable(function):
        raise InputError(f"the objective {name} is not a function")
    declared, parameters = _declared_direction(name, function), _batch_parameters(name, function)
    if declared is False and name in context.maximized:
        raise InputError(f"{name} is named in --maximize, but declares maximize = False")
    space, data, seed = context.space, training_data(context), context.seed
    trust = "The user's own function, called on the network with random weights."
    if parameters:
        trust += f" {describe_inputs(name, context)}"
    info = ObjectiveInfo(name=name, kind="custom", maximize=declared or name in context.maximized, trust=trust)

    # These load torch, which built-in objectives mostly do without.
    from archfront.network.reproducibility import repeatable
    from archfront.objectives.proxies.inputs import network_and_batch

    def value(row: Genes) -> Any:
        if not parameters:
            return function(space.module(row, seed))
        network, *batch = network_and_batch(space, data, seed, row)
        # Copies, since all networks share the batch.
        arguments = {parameter: batch[BATCH_PARTS.index(part)].clone() for parameter, part in parameters.items()}
        positional = [arguments.pop(each) for each in parameters if each.kind == each.POSITIONAL_ONLY]
        return function(network, *positional, **{parameter.name: tensor for parameter, tensor in arguments.items()})

    def values(genes: Genes) -> Values:
        with repeatable(seed):
            return np.array([float(_detached(value(row))) for row in genes])

    return Objective(info, values, job_size=1, declares_direction=declared is not None)


def _detached(number: Any) -> Any:
    return number.detach() if hasattr(number, "detach") else number


def _declared_direction(name: str, function: Callable[..., Any]) -> bool | None:
    declared = getattr(function, "maximize", None)
    if not isinstance(declared, bool | None):
        raise InputError(f"{name}.maximize is {excerpt(declared)}, not True or False")
    return declared


def _batch_parameters(name: str, function: Callable[..., Any]) -> dict[inspect.Parameter, str]:
    """Map each of the function's parameters after the network to "images" or "labels", by name or else by position."""
    try:
        parameters = list(inspect.signature(function).parameters.values())[1:]
    except ValueError:
        return {}  # Some built-in functions have no signature.
    requested = [
        parameter.replace(default=parameter.empty, annotation=parameter.empty)
        for parameter in parameters
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and (parameter.name in BATCH_PARTS or parameter.default is parameter.empty)
    ]
    if len(requested) > len(BATCH_PARTS):
        names = ", ".join(parameter.name for parameter in requested)
        raise InputError(f"{name} asks for {names}, but after its network an objective can take only images and labels")
    unnamed = (part for part in BATCH_PARTS if all(parameter.name != part for parameter in requested))
    return {parameter: parameter.name if parameter.name in BATCH_PARTS else next(unnamed) for parameter in requested}
