"""The operations of DARTS and NDS cells."""

from functools import cache

from archfront.network.blocks import Op, Stage, op
from archfront.network.layers import Act, Conv, FactorizedReduce, Norm, Pool, Zero


@cache
def cell_operation(name: str, channels: int, stride: int) -> Op:
    """Return the layers of the named operation on one edge of a cell."""

    def separable(kernel: int, stride: int, dilation: int = 1) -> Stage:
        return Act(), Conv(channels, kernel, stride, dilation, groups=channels), Conv(channels), Norm()

    def factorised(kernel: int) -> Stage:
        return (Act(), Conv(channels, (1, kernel), (1, stride)), Conv(channels, (kernel, 1), (stride, 1)), Norm())

    layers: dict[str, Stage] = {
        "none": (Zero(stride),),
        "max_pool_3x3": (Pool("max", 3, stride),),
        "avg_pool_3x3": (Pool("avg", 3, stride),),
        "skip_connect": () if stride == 1 else (Act(), FactorizedReduce(channels), Norm()),
        "sep_conv_3x3": separable(3, stride) + separable(3, 1),
        "sep_conv_5x5": separable(5, stride) + separable(5, 1),
        "dil_conv_3x3": separable(3, stride, dilation=2),
        "dil_conv_5x5": separable(5, stride, dilation=2),
        "sep_conv_7x7": separable(7, stride) + separable(7, 1),
        "dil_sep_conv_3x3": separable(3, stride, dilation=2) + separable(3, 1, dilation=2),
        "max_pool_5x5": (Pool("max", 5, stride),),
        "max_pool_7x7": (Pool("max", 7, stride),),
        "conv_1x1": (Act(), Conv(channels, 1, stride), Norm()),
        "conv_3x3": (Act(), Conv(channels, 3, stride), Norm()),
        "conv_3x1_1x3": factorised(3),
        "conv_7x1_1x7": factorised(7),
    }
    return op(name, *layers[name])


def preprocessing(channels: int, halves: bool) -> Op:
    """Return the operation that brings a cell's input to the cell's channels and resolution."""
    return op("preprocess", Act(), FactorizedReduce(channels) if halves else Conv(channels), Norm())
