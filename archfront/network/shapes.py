"""The shape of what passes between layers, for one image."""

from typing import NamedTuple


class Shape(NamedTuple):
    """A feature map, unless it is one of the subclasses."""

    channels: int
    height: int
    width: int

    @property
    def elements(self) -> int:
        return self.channels * self.height * self.width

    @property
    def sizes(self) -> tuple[int, ...]:
        """Those of its tensor, after the batch's."""
        return self

    @property
    def channel_axis(self) -> int:
        """In a tensor that has a batch."""
        return 1

    def strided(self, stride: "int | tuple[int, int]", channels: int | None = None) -> "Shape":
        down, across = pair(stride)
        return Shape(channels or self.channels, -(-self.height // down), -(-self.width // across))


class _NoMap(Shape):
    """It equals no shape of another kind."""

    def __eq__(self, other: object) -> bool:
        return type(other) in (type(self), tuple) and tuple.__eq__(self, other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return tuple.__hash__(self)


class Tokens(_NoMap):
    """A sequence of `height` tokens, with the channels last."""

    @property
    def sizes(self) -> tuple[int, ...]:
        return self.height, self.channels

    @property
    def channel_axis(self) -> int:
        return 2


class Vector(_NoMap):
    @property
    def sizes(self) -> tuple[int, ...]:
        return (self.channels,)


def shape_of(sizes: tuple[int, ...]) -> Shape:
    """From one, two or three `sizes`."""
    if len(sizes) == 3:
        return Shape(*sizes)
    return Tokens(sizes[1], sizes[0], 1) if len(sizes) == 2 else Vector(sizes[0], 1, 1)


def pair(value: int | tuple[int, int]) -> tuple[int, int]:
    return value if isinstance(value, tuple) else (value, value)
