"""The layers that blocks are made of, each with its output shape and its costs. Only `Module` needs torch."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar, Literal, get_args

import numpy as np

from archfront.common.errors import InputError, excerpt, unknown_name
from archfront.network.shapes import Shape, Vector, pair

if TYPE_CHECKING:
    from torch import nn

    from archfront.network.custom.trace import Trace

Activation = Literal["relu", "relu6", "h_swish", "silu", "gelu"]
Gate = Literal["h_sigmoid", "sigmoid"]


@dataclass(frozen=True)
class Layer:
    """The base of all layers. By default a layer keeps its input's shape and costs nothing."""

    needs_map: ClassVar[bool] = True
    """Whether it takes only feature maps, and not tokens or vectors."""

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            sizes = value if isinstance(value, tuple) and len(value) == 2 else (value,)
            are_positive = all(isinstance(size, int | np.integer) and size >= 1 for size in sizes)
            if not are_positive and not isinstance(value, str | None):
                raise InputError(f"{type(self).__name__}: {name} is {value!r}, not a whole number from 1")

    def output(self, shape: Shape) -> Shape:
        """Return the output shape for an input of `shape`."""
        return shape

    def macs(self, shape: Shape) -> int:
        """Return the multiply-accumulates of convolutions and linear layers, for one image."""
        return 0

    def params(self, shape: Shape) -> int:
        """Return the number of trainable parameters, for an input of this shape."""
        return 0

    def peak_elements(self, shape: Shape) -> int:
        """Return the most elements that the layer holds at once, including its output but not its input."""
        return self.output(shape).elements

    @property
    def key(self) -> str:
        """The layer and its settings as text. Device profiles store it, so its spelling must not change."""
        raise NotImplementedError

    def key_on(self, shape: Shape) -> str:
        """Return the key for an input of `shape`, on which only a custom layer's depends."""
        return self.key

    def __str__(self) -> str:
        return self.key


@dataclass(frozen=True)
class Conv(Layer):
    """A 2D convolution without a bias.

    It is padded by half its kernel, so with an odd kernel only the stride changes the size.

    Args:
        channels: The number of output channels.
        kernel: The kernel size, or its height and width.
        stride: The stride, or its height and width.
        dilation: The spacing of the kernel's taps.
        groups: The number of groups. It must divide both the input and the output channels.

    Example:
        >>> depthwise = Conv(32, kernel=3, stride=2, groups=32)
    """

    channels: int
    kernel: int | tuple[int, int] = 1
    stride: int | tuple[int, int] = 1
    dilation: int = 1
    groups: int = 1

    @property
    def key(self) -> str:
        return f"Conv({self.channels},{self.kernel},{self.stride},{self.dilation},{self.groups})"

    def padding(self, shape: Shape) -> tuple[int, ...]:
        """Return the padding above, below, left and right."""
        return tuple(self.dilation * (size // 2) for size in pair(self.kernel) for _ in range(2))

    def output(self, shape: Shape) -> Shape:
        if shape.channels % self.groups or self.channels % self.groups:
            raise InputError(
                f"{self}: {self.groups} groups do not divide {shape.channels} and {self.channels} channels"
            )
        above, below, left, right = self.padding(shape)
        down, across = (self.dilation * (size - 1) for size in pair(self.kernel))
        unstrided = Shape(self.channels, shape.height + above + below - down, shape.width + left + right - across)
        return unstrided.strided(self.stride)

    def macs(self, shape: Shape) -> int:
        return self.params(shape) * prod(self.output(shape)[1:])

    def params(self, shape: Shape) -> int:
        return self.channels * (shape.channels // self.groups) * prod(pair(self.kernel))


@dataclass(frozen=True)
class SameConv(Conv):
    """A convolution with TensorFlow's "same" padding, in which an odd pixel goes below and to the right."""

    @property
    def key(self) -> str:
        return f"Same{super().key}"

    def padding(self, shape: Shape) -> tuple[int, ...]:
        sides = zip(shape[1:], pair(self.kernel), pair(self.stride), strict=True)
        totals = (max(0, self.dilation * (kernel - 1) - (size - 1) % stride) for size, kernel, stride in sides)
        return tuple(part for total in totals for part in (total // 2, total - total // 2))


@dataclass(frozen=True)
class Norm(Layer):
    """Batch normalisation.

    Example:
        >>> op("conv_bn", Conv(16), Norm())
    """

    @property
    def key(self) -> str:
        return "Norm()"

    def params(self, shape: Shape) -> int:
        return 2 * shape.channels


@dataclass(frozen=True)
class Act(Layer):
    """An activation function.

    Args:
        kind: "relu", "relu6", "h_swish", "silu" or "gelu".

    Example:
        >>> Act("h_swish")
    """

    needs_map = False

    kind: Activation = "relu"

    def __post_init__(self) -> None:
        if self.kind not in get_args(Activation):
            raise unknown_name("activation", self.kind, get_args(Activation))

    @property
    def key(self) -> str:
        return f"Act({self.kind})"


@dataclass(frozen=True)
class Pool(Layer):
    """Average or max pooling over a square window. Padding does not count towards an average.

    Args:
        kind: "avg" or "max".
        kernel: The side of the window.
        stride: The stride.

    Example:
        >>> Pool("max", kernel=3, stride=2)
    """

    kind: Literal["avg", "max"]
    kernel: int = 3
    stride: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind not in ("avg", "max"):
            raise unknown_name("kind of pooling", self.kind, ["avg", "max"])

    @property
    def key(self) -> str:
        return f"Pool({self.kind},{self.kernel},{self.stride})"

    def output(self, shape: Shape) -> Shape:
        if self.kernel % 2:
            return shape.strided(self.stride)
        # An even window may hang over the far edge, but never begins beyond it.
        reach = (self.kernel - 1) // 2
        sizes = [min(-(-(size - 2) // self.stride), (size + reach - 1) // self.stride) + 1 for size in shape[1:]]
        if min(sizes) < 1:
            raise InputError(f"{self} does not fit an input of {shape.height}×{shape.width}")
        return Shape(shape.channels, *sizes)


@dataclass(frozen=True)
class Zero(Layer):
    """An output of zeros: the `none` operation of cell spaces.

    Args:
        stride: The factor by which the height and width shrink.
        channels: The number of output channels; by default the input's.

    Example:
        >>> op("none", Zero())
    """

    stride: int = 1
    channels: int | None = None

    @property
    def key(self) -> str:
        return f"Zero({self.stride},{self.channels})"

    def output(self, shape: Shape) -> Shape:
        return shape.strided(self.stride, self.channels)


@dataclass(frozen=True)
class FactorizedReduce(Layer):
    """Two 1×1 convolutions of stride 2, one pixel apart, that each give half of the output channels.

    Args:
        channels: The number of output channels.

    Example:
        >>> op("skip_connect", Act(), FactorizedReduce(32), Norm())
    """

    channels: int

    @property
    def key(self) -> str:
        return f"FactorizedReduce({self.channels})"

    def output(self, shape: Shape) -> Shape:
        return shape.strided(2, self.channels)

    def macs(self, shape: Shape) -> int:
        return shape.channels * self.output(shape).elements

    def params(self, shape: Shape) -> int:
        return shape.channels * self.channels


@dataclass(frozen=True)
class SqueezeExcite(Layer):
    """Squeeze-and-excitation: scales each channel by a gate that is computed from the channels' means.

    Args:
        squeezed: The number of channels between its two 1×1 convolutions.
        act: The activation between them; see `Act`.
        gate: The gate's function, "h_sigmoid" or "sigmoid".

    Example:
        >>> SqueezeExcite(8, act="silu", gate="sigmoid")
    """

    squeezed: int
    act: Activation = "relu"
    gate: Gate = "h_sigmoid"

    def __post_init__(self) -> None:
        super().__post_init__()
        Act(self.act)
        if self.gate not in get_args(Gate):
            raise unknown_name("gate", self.gate, get_args(Gate))

    @property
    def key(self) -> str:
        kinds = "" if self == SqueezeExcite(self.squeezed) else f",{self.act},{self.gate}"
        return f"SqueezeExcite({self.squeezed}{kinds})"

    def macs(self, shape: Shape) -> int:
        return 2 * shape.channels * self.squeezed

    def params(self, shape: Shape) -> int:
        return self.macs(shape) + shape.channels + self.squeezed


@dataclass(frozen=True)
class GlobalPool(Layer):
    """Global average pooling, which gives a 1×1 feature map.

    Example:
        >>> op("head", GlobalPool(), Classifier(10))
    """

    @property
    def key(self) -> str:
        return "GlobalPool()"

    def output(self, shape: Shape) -> Shape:
        return Shape(shape.channels, 1, 1)


@dataclass(frozen=True)
class MomentPool(Layer):
    """Global pooling that gives every channel's mean, followed by every channel's standard deviation."""

    EPSILON: ClassVar[float] = 1e-3
    """The epsilon added to the variance, whose rounding error the square root would magnify near zero."""

    @property
    def key(self) -> str:
        return "MomentPool()"

    def output(self, shape: Shape) -> Shape:
        return Shape(2 * shape.channels, 1, 1)


@dataclass(frozen=True)
class Classifier(Layer):
    """A linear layer with a bias on the flattened input.

    Args:
        classes: The number of logits.

    Example:
        >>> op("head", GlobalPool(), Classifier(10))
    """

    needs_map = False

    classes: int

    @property
    def key(self) -> str:
        return f"Classifier({self.classes})"

    def output(self, shape: Shape) -> Shape:
        return Vector(self.classes, 1, 1)

    def macs(self, shape: Shape) -> int:
        return shape.elements * self.classes

    def params(self, shape: Shape) -> int:
        return self.macs(shape) + self.classes


class Module(Layer):
    """A custom layer: any torch module from one tensor to one tensor. Its shape and costs are found by tracing it.

    Args:
        make: A class or function that returns the module, and is called anew for each use in each network.
            It may also be a module, which is then copied and given new weights.
        *arguments: The positional arguments for `make`.
        **keywords: The keyword arguments for `make`.

    Example:
        >>> Module(torch.nn.Linear, 64, 128)
    """

    needs_map = False

    def __init__(self, make: Callable[..., Any], /, *arguments: Any, **keywords: Any) -> None:
        if not callable(make):
            raise InputError(f"{excerpt(make)} is neither a layer nor a torch module")
        self._make, self._arguments, self._keywords = make, arguments, keywords
        # Layers with equal arguments are equal. One with an unhashable argument equals only itself.
        self._identity: object = object()
        with suppress(TypeError):
            identity = (make, arguments, *sorted(keywords.items()))
            hash(identity)
            self._identity = identity

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Module) and self._identity == other._identity

    def __hash__(self) -> int:
        return hash(self._identity)

    def __repr__(self) -> str:
        return self.key

    @property
    def key(self) -> str:
        return f"Module({getattr(self._make, '__name__', type(self._make).__name__)})"

    def key_on(self, shape: Shape) -> str:
        return f"{self.key}#{self.traced(shape).structure}"

    def build(self, shape: Shape) -> "nn.Module":
        """Return a new torch module for an input of `shape`."""
        from archfront.network.custom import instantiate

        return instantiate.materialised(instantiate.make_module(self._make, self._arguments, self._keywords), shape)

    def traced(self, shape: Shape) -> "Trace":
        """Return the cached trace of the module on an input of `shape`."""
        return _traced(self, shape)

    @cached_property
    def has_matrices(self) -> bool:
        """Whether it has a weight matrix or kernel, and not only per-channel parameters."""
        from archfront.network.custom import instantiate
        from archfront.network.reproducibility import seeded_torch

        with seeded_torch():
            return instantiate.has_matrices(instantiate.make_module(self._make, self._arguments, self._keywords))

    def output(self, shape: Shape) -> Shape:
        return self.traced(shape).output

    def macs(self, shape: Shape) -> int:
        return self.traced(shape).macs

    def params(self, shape: Shape) -> int:
        return self.traced(shape).params

    def peak_elements(self, shape: Shape) -> int:
        return self.traced(shape).peak


@cache
def _traced(layer: Module, shape: Shape) -> "Trace":
    from archfront.network.custom import trace
    from archfront.network.reproducibility import seeded_torch

    try:
        with seeded_torch():
            return trace.trace_module(layer.build(shape), shape)
    except Exception as error:  # This runs the user's own code, which may raise anything.
        raise InputError(
            f"{layer} fails on an input of {[1, *shape.sizes]}: {type(error).__name__}: {error}"
        ) from error
