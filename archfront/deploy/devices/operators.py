"""The operators that an architecture's `.tflite` file has, found from its layout without writing the file."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from archfront.network import layers
from archfront.network.blocks import Block
from archfront.network.layers import Layer
from archfront.network.layout import Genes, Layout
from archfront.network.shapes import Shape, pair


class Operator(NamedTuple):
    """An operator of the network's file, with the elements of its output and of its scratch space."""

    reads: tuple[int, ...]
    """The indexes of its input tensors. 0 is the input of the network or block, and n its nth operator's output."""
    written: int
    scratch: int = 0
    may_overwrite: bool = False
    """Whether it can run in place, on an input of its own size that nothing else reads."""
    channels: int = 0
    """Its output channels, if it has weights."""


def operators_of(layout: Layout, genes: Genes, *, is_int8: bool) -> list[Operator]:
    """Return the operators of one architecture, in the order in which they run."""
    operators: list[Operator] = []
    tensors = {Layout.image: 0}
    for number, kind, inputs, block in layout.wiring(genes):
        (x, *others), size = (tensors[source] for source in inputs), layout.steps[number].shape.elements
        start = len(operators)
        if block:
            for reads, *rest in _block_operators(block, is_int8):
                operators.append(Operator._make((tuple(start + tensor if tensor else x for tensor in reads), *rest)))
        elif kind == "concat":
            operators.append(Operator((x, *others), size))
        else:
            for term in others:
                operators.append(Operator((x, term), size, may_overwrite=True))
                x = len(operators)
        tensors[number] = len(operators) if len(operators) > start else x
    return operators


def file_operators(block: Block) -> Iterator[tuple[Layer, Shape]]:
    """Yield the layers that remain operators in a file, with their input shapes.

    A norm or a ReLU after a convolution is folded into it.
    """
    follows_convolution = False
    for layer, shape in block.layers:
        is_folded = isinstance(layer, layers.Norm) or layer in (layers.Act("relu"), layers.Act("relu6"))
        if not (is_folded and follows_convolution):
            follows_convolution = isinstance(layer, layers.Conv)
            yield layer, shape


@cache
def _block_operators(block: Block, is_int8: bool) -> list[Operator]:
    operators: list[Operator] = []
    for layer, shape in file_operators(block):
        operators += _layer_operators(layer, shape, len(operators), is_int8=is_int8)
    return operators


def _layer_operators(layer: Layer, shape: Shape, x: int, *, is_int8: bool) -> list[Operator]:
    """Return the operators of a layer whose input is tensor `x`, the last so far."""
    output, channels = layer.output(shape), shape.channels
    written = output.elements
    match layer:
        case layers.Conv() | layers.Pool():
            return _windowed(layer, shape, x)
        case layers.Act(kind) if kind == "silu" or (kind == "h_swish" and is_int8):
            gate = Operator((x,), written, channels=channels if kind == "h_swish" else 0)
            return [gate, Operator((x, x + 1), written, may_overwrite=True)]
        case layers.SqueezeExcite(squeezed):
            gates = [Operator((x + 1,), squeezed, channels=squeezed), Operator((x + 2,), channels, channels=channels)]
            return [Operator((x,), channels), *gates, Operator((x, x + 3), written)]
        case layers.MomentPool():
            deviation = [Operator((x, x + 1), shape.elements), Operator((x + 2,), channels)]
            return [Operator((x,), channels), *deviation, Operator((x + 1, x + 3), written)]
        case layers.FactorizedReduce():
            half = Operator((x,), written // 2, channels=output.channels // 2)
            shifted = Operator((x,), shape.elements, channels=channels)
            return [half, shifted, half._replace(reads=(x + 2,)), Operator((x + 1, x + 3), written)]
        case layers.Norm() | layers.Zero() | layers.Classifier():
            return [Operator((x,), written, channels=output.channels)]
    return [Operator((x,), written, scratch=layer.peak_elements(shape) - written)]


def _windowed(layer: layers.Conv | layers.Pool, shape: Shape, x: int) -> list[Operator]:
    """Return the operators of a convolution or pool.

    Padding that differs from TensorFlow's is an operator of its own, and a dense convolution needs scratch for im2col.
    """
    window = layer if isinstance(layer, layers.Conv) else layers.Conv(shape.channels, layer.kernel, layer.stride)
    pads, output = window.padding(shape), layer.output(shape)
    operators = []
    if any(pads) and pads[::2] != layers.SameConv(**vars(window)).padding(shape)[::2]:
        padded = Shape(shape.channels, shape.height + sum(pads[:2]), shape.width + sum(pads[2:]))
        operators.append(Operator((x,), padded.elements))
    is_dense = isinstance(layer, layers.Conv) and layer.groups < layer.channels
    needs_im2col = is_dense and (pair(window.kernel), pair(window.stride)) != ((1, 1), (1, 1))
    scratch = layer.macs(shape) // output.channels if needs_im2col else 0
    channels = output.channels if isinstance(layer, layers.Conv) else 0
    return [*operators, Operator((x + len(operators),), output.elements, scratch, channels=channels)]
