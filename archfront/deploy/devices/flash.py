"""The `flash` objective: the size of a network's file, with the overheads of LiteRT's format."""

from archfront.common.precision import Precision
from archfront.deploy.devices.operators import file_operators
from archfront.deploy.runtime import BYTES
from archfront.network import layers
from archfront.network.blocks import Block
from archfront.network.layers import Layer
from archfront.network.shapes import Shape

# Bytes of metadata for an operator with its output, and for a weight tensor.
OPERATOR, WEIGHTED = 150, 230
# In int8 a channel has a 32-bit bias, and a scale for that and for its weights.
INT8_CHANNEL = 12
# Zero points are shared between tensors of one length, and come to about this for each.
ZERO_POINTS = 170


def flash_bytes(block: Block, precision: Precision) -> int:
    """Return the bytes that a block adds to a network's file."""
    total = 0
    channel_bytes = INT8_CHANNEL if precision == "int8" else BYTES[precision]
    metadata_bytes = WEIGHTED + ZERO_POINTS if precision == "int8" else WEIGHTED
    for layer, shape in file_operators(block):
        weights, channels, weighted, others = _counts(layer, shape, precision)
        total += weights * BYTES[precision] + channels * channel_bytes
        total += OPERATOR * (weighted + others) + metadata_bytes * weighted
    return total


def _counts(layer: Layer, shape: Shape, precision: Precision) -> tuple[int, int, int, int]:
    """Return a layer's numbers of weights, channels with a bias, operators with weights, and other operators."""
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
