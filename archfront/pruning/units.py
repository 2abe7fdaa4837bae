"""Units, the parts of a pretrained model that are pruned one by one: its stem, each block, and its last layers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from archfront.network.blocks import Stage
from archfront.network.layers import Conv, GlobalPool, SqueezeExcite

FULL_WIDTH, DROPPED = 4, 0
# Runtimes work on blocks of 8 or 16 channels, so a channel count in between costs as much as the next multiple.
CHANNEL_MULTIPLE = 16


class UnitConfig(NamedTuple):
    """How one unit is pruned."""

    width: int
    """The share of the inner channels that is kept, out of `FULL_WIDTH`. `DROPPED` removes the unit."""
    has_se: bool
    """Whether the unit has squeeze-and-excitation."""


@dataclass(frozen=True)
class Unit:
    """The layers of one unit, without weights. It computes `after(projection(inner(x)) + shortcut(x))`.

    Pruning narrows the output of `inner`, and that output is also what a new head pools.
    """

    name: str
    inner: Stage
    projection: Stage = ()
    shortcut: Stage | None = None
    """The layers of the residual connection: empty for the identity, and None where there is no connection."""
    after: Stage = ()

    def __hash__(self) -> int:
        return hash(self.name)

    @cached_property
    def expansion_index(self) -> int | None:
        """The index in `inner` of the convolution that sets the inner channels, or None if they cannot be pruned."""
        not_depthwise = [
            (index, layer)
            for index, layer in enumerate(self.inner)
            if isinstance(layer, Conv) and layer.groups < layer.channels
        ]
        if not self.projection or not not_depthwise:
            return None
        index, layer = not_depthwise[-1]
        return index if layer.groups == 1 else None

    @cached_property
    def unpruned(self) -> UnitConfig:
        """The configuration that leaves the unit as it is."""
        return UnitConfig(FULL_WIDTH, any(isinstance(layer, SqueezeExcite) for layer in self.inner))

    @property
    def starts_with_pooling(self) -> bool:
        """Whether the unit pools globally first, as the head of MobileNetV3 does."""
        return isinstance(self.inner[0], GlobalPool)

    def inner_channels(self, width: int) -> int:
        """Return the number of inner channels that `width` keeps, or 0 if they cannot be pruned."""
        if self.expansion_index is None:
            return 0
        channels = getattr(self.inner[self.expansion_index], "channels", 0)
        if width == FULL_WIDTH:
            return channels
        return min(channels, CHANNEL_MULTIPLE * max(1, round(channels * width / FULL_WIDTH / CHANNEL_MULTIPLE)))

    def canonical(self, config: UnitConfig, *, is_last: bool = False) -> UnitConfig:
        """Return the valid configuration nearest to `config`. Only a unit with an identity shortcut can be dropped."""
        if config.width == DROPPED and self.shortcut == () and not is_last:
            return UnitConfig(DROPPED, has_se=False)
        channels = self.inner_channels(config.width or FULL_WIDTH)
        widest = max(width for width in range(1, FULL_WIDTH + 1) if self.inner_channels(width) == channels)
        return UnitConfig(widest, config.has_se and self.unpruned.has_se)

    def pruned_inner(self, config: UnitConfig) -> Stage:
        """Return the inner layers, pruned as `config` says."""
        layers, channels, expansion = list(self.inner), self.inner_channels(config.width), self.expansion_index
        for index, layer in enumerate(self.inner):
            if isinstance(layer, Conv) and expansion is not None and index >= expansion:
                layers[index] = replace(layer, channels=channels, groups=1 if index == expansion else channels)
        return tuple(layer for layer in layers if config.has_se or not isinstance(layer, SqueezeExcite))
