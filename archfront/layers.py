"""The layers from which a space of your own builds its operations."""

from archfront.network.layers import (
    Act,
    Classifier,
    Conv,
    FactorizedReduce,
    GlobalPool,
    Module,
    Norm,
    Op,
    Pool,
    SqueezeExcite,
    Zero,
    op,
)

__all__ = [
    "Act",
    "Classifier",
    "Conv",
    "FactorizedReduce",
    "GlobalPool",
    "Module",
    "Norm",
    "Op",
    "Pool",
    "SqueezeExcite",
    "Zero",
    "op",
]
