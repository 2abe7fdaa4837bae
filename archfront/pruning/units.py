"""A pretrained model as a chain of units, each of which can be narrowed, dropped or made the last."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from archfront.network.layers import Conv, GlobalPool, Layer, Op, Pool, SqueezeExcite, Stage

FULL, DROPPED = 4, 0
# Runtimes work on blocks of 8 or 16 channels, so a width in between costs what the next one up does.
MULTIPLE = 16


class Trim(NamedTuple):
    """What is kept of a unit."""

    quarters: int
    excites: bool


@dataclass(frozen=True)
class Unit:
    """It computes after(projection(inner(x)) + shortcut(x)). A head pools what `inner` gives."""

    name: str
    inner: Stage
    projection: Stage = ()
    shortcut: Stage | None = None
    """Empty for the identity."""
    after: Stage = ()

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def expansion(self) -> int | None:
        """The place in `inner` of the convolution that sets its width, where that can be narrowed."""
        mixing = [
            (place, layer)
            for place, layer in enumerate(self.inner)
            if isinstance(layer, Conv) and layer.groups < layer.channels
        ]
        return mixing[-1][0] if self.projection and mixing and mixing[-1][1].groups == 1 else None

    @cached_property
    def whole(self) -> Trim:
        return Trim(FULL, any(isinstance(layer, SqueezeExcite) for layer in self.inner))

    @property
    def is_pooled(self) -> bool:
        return isinstance(self.inner[0], GlobalPool)

    def width(self, quarters: int) -> int:
        """Of the inner channels, or 0 where it is not a choice."""
        if self.expansion is None:
            return 0
        full = getattr(self.inner[self.expansion], "channels", 0)
        return full if quarters == FULL else min(full, MULTIPLE * max(1, round(full * quarters / FULL / MULTIPLE)))

    def possible(self, trim: Trim, *, is_last: bool = False) -> Trim:
        """The one spelling of what `trim` comes to here."""
        if trim.quarters == DROPPED and self.shortcut == () and not is_last:
            return Trim(DROPPED, excites=False)
        width = self.width(trim.quarters or FULL)
        quarters = max(each for each in range(1, FULL + 1) if self.width(each) == width)
        return Trim(quarters, trim.excites and self.whole.excites)

    def inner_layers(self, trim: Trim) -> Stage:
        layers, width = list(self.inner), self.width(trim.quarters)
        for place, layer in enumerate(self.inner):
            if isinstance(layer, Conv) and self.expansion is not None and place >= self.expansion:
                layers[place] = replace(layer, channels=width, groups=1 if place == self.expansion else width)
        return tuple(layer for layer in layers if trim.excites or not isinstance(layer, SqueezeExcite))


def staged(name: str, layers: Stage) -> Op:
    """NASGraph sees a stage for each convolution and pooling, and nothing that follows a global pooling."""
    stages: list[list[Layer]] = [[]]
    for layer in layers:
        if stages[-1] and isinstance(layer, Conv | Pool):
            stages.append([])
        stages[-1].append(layer)
    return Op(name, tuple(map(tuple, stages)), in_graph=GlobalPool() not in layers)
