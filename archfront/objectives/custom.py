"""A user's own objective: a plain function of a torch module."""

from collections.abc import Iterable

import numpy as np

from archfront.common import repeatable
from archfront.common.errors import InputError
from archfront.common.plugins import find_plugin
from archfront.objectives.objective import About, Context, Objective, Values
from archfront.spaces.layout import Genes


def custom_objective(name: str, context: Context, built_in: Iterable[str]) -> Objective:
    function = find_plugin("objective", name, built_in)
    if not callable(function):
        raise InputError(f"the objective {name} is not a function")
    space, seed = context.space, context.seed
    trust = "The user's own function, called on the network with random weights."
    about = About(name=name, kind="custom", maximize=name in context.maximized, trust=trust)

    def values(genes: Genes) -> Values:
        with repeatable.repeatable(seed):
            return np.array([float(function(space.module(row, seed))) for row in genes])

    return Objective(about, values, job_size=1)
