"""The operations of DARTS cells."""

from functools import cache

from archfront.spaces.layers import Act, Conv, FactorizedReduce, Norm, Op, Pool, Stage, Zero, op


@cache
def cell_operation(name: str, channels: int, stride: int) -> Op:
    def separable(kernel: int, stride: int, dilation: int = 1) -> Stage:
        return Act(), Conv(channels, kernel, stride, dilation, groups=channels), Conv(channels), Norm()

    layers: dict[str, Stage] = {
        "none": (Zero(stride),),
        "max_pool_3x3": (Pool("max", 3, stride),),
        "avg_pool_3x3": (Pool("avg", 3, stride),),
        "skip_connect": () if stride == 1 else (Act(), FactorizedReduce(channels), Norm()),
        "sep_conv_3x3": separable(3, stride) + separable(3, 1),
        "sep_conv_5x5": separable(5, stride) + separable(5, 1),
        "dil_conv_3x3": separable(3, stride, dilation=2),
        "dil_conv_5x5": separable(5, stride, dilation=2),
    }
    return op(name, *layers[name])


def preprocessing(channels: int, halves: bool) -> Op:
    """Brings one input of a cell to the cell's channels and size."""
    return op("preprocess", Act(), FactorizedReduce(channels) if halves else Conv(channels), Norm())
