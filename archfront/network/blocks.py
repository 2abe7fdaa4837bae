"""Operations, which chain layers, and blocks, which are operations on an input of known shape."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from archfront.common.errors import InputError
from archfront.network.layers import Layer, Module
from archfront.network.shapes import Shape

if TYPE_CHECKING:
    from torch import nn

Stage = tuple[Layer, ...]
"""A sequence of layers."""


@dataclass(frozen=True)
class Op:
    """An operation: a named sequence of layers, before its input shape is known. `op` makes one of a single stage.

    Args:
        name: The operation's name.
        stages: The layers, in groups. NASGraph gives each group its own nodes.
        in_graph: Whether NASGraph includes the operation.

    Example:
        >>> Op("separable", ((Conv(16, 3, groups=16), Act()), (Conv(32), Norm())))
    """

    name: str
    stages: tuple[Stage, ...]
    in_graph: bool = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "stages", tuple(tuple(map(_as_layer, stage)) for stage in self.stages))

    def __hash__(self) -> int:
        # Layouts look up thousands of blocks, and hashing every layer would take most of their time.
        return hash(self.name)


def op(name: str, *layers: "Layer | nn.Module", in_graph: bool = True) -> Op:
    """Chain layers into an operation of one stage.

    Args:
        name: The operation's name.
        *layers: The layers in order; torch modules are wrapped in `Module`. With none it is the identity.
        in_graph: Whether NASGraph includes the operation.

    Returns:
        An `Op` for `Layout.add` or `Layout.choose`.

    Example:
        >>> op("conv_3x3", Conv(16, 3), Norm(), Act())
    """
    return Op(name, (tuple(map(_as_layer, layers)),), in_graph)


def _as_layer(layer: "Layer | nn.Module") -> Layer:
    return layer if isinstance(layer, Layer) else Module(layer)


@dataclass(frozen=True)
class Block:
    """An operation on an input of known shape: the unit that is counted, probed and timed once."""

    op: Op
    input: Shape

    @cached_property
    def stages(self) -> list[tuple[Stage, Shape]]:
        """Each stage with its input shape."""
        stages, shape = [], self.input
        for stage in self.op.stages:
            stages.append((stage, shape))
            shape = shapes_through(stage, shape)[-1]
        return stages

    @cached_property
    def layers(self) -> list[tuple[Layer, Shape]]:
        """Each layer with its input shape."""
        layers = sum(self.op.stages, ())
        return list(zip(layers, shapes_through(layers, self.input), strict=False))

    @cached_property
    def output(self) -> Shape:
        """The shape of the block's output."""
        return shapes_through(*self.stages[-1])[-1]

    @cached_property
    def macs(self) -> int:
        """The block's multiply-accumulates for one image."""
        return sum(layer.macs(shape) for layer, shape in self.layers)

    @cached_property
    def params(self) -> int:
        """The number of the block's trainable parameters."""
        return sum(layer.params(shape) for layer, shape in self.layers)

    @cached_property
    def key(self) -> str:
        """What the block computes, as text. Device profiles store it, so its spelling must not change."""
        return signature(sum(self.op.stages, ()), self.input)


def has_custom_layer(stage: Stage) -> bool:
    """Return whether a stage has a custom torch layer."""
    return any(isinstance(layer, Module) for layer in stage)


def shapes_through(layers: Stage, shape: Shape) -> list[Shape]:
    """Return the input's shape, followed by the shape after each layer."""
    shapes = [shape]
    for layer in layers:
        if layer.needs_map and type(shapes[-1]) is not Shape:
            raise InputError(f"{layer} needs a feature map, and is given a tensor of {[1, *shapes[-1].sizes]}")
        shapes.append(layer.output(shapes[-1]))
    return shapes


def signature(layers: Stage, shape: Shape) -> str:
    """Return an input shape and the keys of the layers applied to it, as one text."""
    keys = (layer.key_on(entering) for layer, entering in zip(layers, shapes_through(layers, shape), strict=False))
    return " ".join(["x".join(map(str, shape)), *keys])
