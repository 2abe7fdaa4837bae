"""The layers from which a custom space builds its operations.

A layer is a hashable description without weights. Its input channels follow from the layer before it. `op` chains
layers into an operation, which a `Layout` wires into a network.

Example:
    >>> from archfront.layers import Act, Conv, Norm, op
    >>> conv_3x3 = op("conv_3x3", Conv(32, kernel=3), Norm(), Act("relu"))
"""

from archfront.network.blocks import Op, op
from archfront.network.layers import (
    Act,
    Classifier,
    Conv,
    FactorizedReduce,
    GlobalPool,
    Module,
    Norm,
    Pool,
    SqueezeExcite,
    Zero,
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
