"""The bytes that a block takes in a network's file. The overheads are those of LiteRT's format."""

from collections.abc import Iterator

from archfront.deploy.backends.runtime import BYTES, Precision
from archfront.network import layers
from archfront.network.layers import Block, Layer, Shape

# What describes an operator and its output, and each tensor of weights.
OPERATOR, WEIGHTED = 150, 230
# In int8 a channel has a 32-bit bias, and a scale for that and for its weights.
INT8_CHANNEL = 12
# Zero points are shared between tensors of one length, and come to about this for each.
ZERO_POINTS = 170


def flash_bytes(block: Block, precision: Precision) -> int:
    total = 0
    channel, described = (INT8_CHANNEL, WEIGHTED + ZERO_POINTS) if precision == "int8" else (BYTES[precision], WEIGHTED)
    for layer, shape in unfolded_layers(block):
        weights, channels, weighted, others = _counts(layer, shape, precision)
        total += weights * BYTES[precision] + channels * channel
        total += OPERATOR * (weighted + others) + described * weighted
    return total


def unfolded_layers(block: Block) -> Iterator[tuple[Layer, Shape]]:
    """Those that stay operators in a file, where a convolution takes in the norm and the ReLU after it."""
    follows_convolution = False
    for layer, shape in block.layers:
        is_folded = isinstance(layer, layers.Norm) or layer in (layers.Act("relu"), layers.Act("relu6"))
        if not (is_folded and follows_convolution):
            follows_convolution = isinstance(layer, layers.Conv)
            yield layer, shape


def _counts(layer: Layer, shape: Shape, precision: Precision) -> tuple[int, int, int, int]:
    """Weights, channels with a bias, operators with weights, and other operators."""
    match layer:
        case layers.Conv(channels):
            return layer.params(shape), channels, 1, 0
        case layers.FactorizedReduce(channels):
            return layer.params(shape) + 4 * shape.channels, channels + shape.channels, 3, 2
        case layers.Norm() | layers.Zero():
            return shape.channels, layer.output(shape).channels, 1, 0
        case layers.Act("h_swish") if precision == "int8":
            # A gate with one weight and a 32-bit bias for each channel, and a product.
            return 5 * shape.channels, 0, 1, 1
        case layers.SqueezeExcite(squeezed):
            return layer.macs(shape), shape.channels + squeezed, 2, 2
        case layers.Classifier(classes):
            return layer.macs(shape), classes, 1, 1
        case layers.MomentPool():
            return 0, 0, 0, 4
    return layer.params(shape), 0, 0, 1
