"""The shapes of the tensors between layers, without the batch dimension."""

from typing import NamedTuple


class Shape(NamedTuple):
    """The shape of a feature map. The subclasses `Tokens` and `Vector` describe other tensors."""

    channels: int
    height: int
    width: int

    @property
    def elements(self) -> int:
        """The number of values in a tensor of this shape."""
        return self.channels * self.height * self.width

    @property
    def sizes(self) -> tuple[int, ...]:
        """The tensor's dimensions after the batch dimension."""
        return self

    @property
    def channel_axis(self) -> int:
        """The axis of the channels, counting the batch dimension."""
        return 1

    def strided(self, stride: "int | tuple[int, int]", channels: int | None = None) -> "Shape":
        """Return the shape after a stride, rounding up, optionally with another number of channels."""
        down, across = pair(stride)
        return Shape(channels or self.channels, -(-self.height // down), -(-self.width // across))


class _NotFeatureMap(Shape):
    """A shape that never equals one of another class, even with the same numbers."""

    def __eq__(self, other: object) -> bool:
        return type(other) in (type(self), tuple) and tuple.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return tuple.__hash__(self)


class Tokens(_NotFeatureMap):
    """A sequence of `height` tokens, with the channels last."""

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.height, self.channels

    @property
    def channel_axis(self) -> int:
        return 2


class Vector(_NotFeatureMap):
    """A flat vector of `channels` values."""

    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.channels,)


def shape_of(sizes: tuple[int, ...]) -> Shape:
    """Return the `Vector`, `Tokens` or `Shape` of a tensor with one, two or three dimensions."""
    if len(sizes) == 3:
        return Shape(*sizes)
    return Tokens(sizes[1], sizes[0], 1) if len(sizes) == 2 else Vector(sizes[0], 1, 1)


def pair(value: int | tuple[int, int]) -> tuple[int, int]:
    """Return a kernel size, stride or padding as (height, width)."""
    return value if isinstance(value, tuple) else (value, value)
