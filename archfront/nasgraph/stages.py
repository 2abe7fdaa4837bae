"""Reduce a stage of layers to what NASGraph probes, and to the smallest stage with the same edge statistics."""

from dataclasses import replace
from functools import cache
from math import prod

from archfront.common.errors import InputError
from archfront.network.blocks import Stage, has_custom_layer, shapes_through
from archfront.network.layers import Act, Conv, FactorizedReduce, Module, Norm, Pool, SqueezeExcite, Zero
from archfront.network.shapes import Shape, pair

# The output channels of a lone convolution's stand-in, each of which is one sample of an edge.
PROBE_CHANNELS = 2000
# A user's module has an unknown receptive field. This size includes the borders of kernels up to 11 wide.
MODULE_INPUT_SIZE = 12


def probed_layers(stage: Stage) -> Stage:
    """Return the stage without its normalisation and squeeze-and-excitation layers, which NASGraph ignores."""
    return tuple(layer for layer in stage if not isinstance(layer, Norm | SqueezeExcite))


def holds_convolution(stage: Stage) -> bool:
    """Return whether the stage has a convolution, or a linear layer, which is a 1×1 convolution of tokens."""
    return any(
        layer.has_matrices if isinstance(layer, Module) else isinstance(layer, Conv | FactorizedReduce)
        for layer in stage
    )


def convolutions(stage: Stage) -> list[Conv | FactorizedReduce]:
    """Return the layers of a stage that are convolutions."""
    return [layer for layer in stage if isinstance(layer, Conv | FactorizedReduce)]


def smallest_equivalent(stage: Stage, shape: Shape, threshold: float) -> tuple[Stage, Shape]:
    """Return a stage and shape with the same edge statistics that is quicker to probe, and more widely shared."""
    stage = probed_layers(stage)
    if has_custom_layer(stage):
        return stage, shape if threshold else _smaller_input(stage, shape)
    weighted = convolutions(stage)
    if len(weighted) == 1:
        # Each pair of channels has a kernel of its own, so one input channel stands for them all.
        lone = weighted[0]
        wide = (
            replace(lone, channels=PROBE_CHANNELS, groups=1)
            if isinstance(lone, Conv)
            else FactorizedReduce(PROBE_CHANNELS)
        )
        stage, shape = tuple(wide if layer is lone else layer for layer in stage), shape._replace(channels=1)
    if threshold:
        return stage, shape
    # At a threshold of 0 only signs count.
    if not stage:
        return stage, Shape(1, 1, 1)
    if len(weighted) == 1:
        stage = tuple(layer for layer in stage if not _keeps_sign(layer, stage))
    return stage, Shape(shape.channels, *(_smallest_size(stage, size) for size in shape[1:]))


@cache
def _smaller_input(stage: Stage, shape: Shape) -> Shape:
    """Shrink a module's input, unless its weights or channels depend on the size or it accepts no other."""

    def sizes(input_shape: Shape) -> list[tuple[int, int]]:
        layers = zip(stage, shapes_through(stage, input_shape), strict=False)
        return [(layer.params(layer_input), layer.output(layer_input).channels) for layer, layer_input in layers]

    height, width = (min(size, MODULE_INPUT_SIZE + size % 2) for size in shape[1:])
    smaller = shape._replace(height=height, width=width)
    try:
        return smaller if sizes(smaller) == sizes(shape) else shape
    except InputError:
        return shape


def _keeps_sign(layer: object, stage: Stage) -> bool:
    return isinstance(layer, Act) and layer in (stage[0], stage[-1])


def _smallest_size(stage: Stage, size: int) -> int:
    """Return the least input size with the same borders. On a constant input the interior is uniform."""
    if not all(isinstance(layer, Act | Conv | Pool | Zero | FactorizedReduce) for layer in stage):
        return size
    strides, field = [1], 1
    for layer in stage:
        if isinstance(layer, Conv | Pool):
            field += (max(pair(layer.kernel)) - 1) * getattr(layer, "dilation", 1) * prod(strides)
        strides.append(2 if isinstance(layer, FactorizedReduce) else max(pair(getattr(layer, "stride", 1))))
    stride = prod(strides)
    needed = field + stride
    return min(size, needed + (size - needed) % stride)
