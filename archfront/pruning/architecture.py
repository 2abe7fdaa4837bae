"""The architecture of a pruned network: its genotype, its text and its layout."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from archfront.common.errors import InputError, excerpt
from archfront.common.sizes import ImageSize, image_size, read_size, sides, size_text
from archfront.network.blocks import Op, Stage, op
from archfront.network.layers import Classifier, Conv, GlobalPool, Layer, MomentPool, Pool
from archfront.network.layout import Layout
from archfront.network.shapes import Shape
from archfront.pruning.units import DROPPED, Unit, UnitConfig

MAX_POOLED_UNITS = 4
STOCK = 0
"""The value of `crop` for timm's model as published: unpruned, with its own crop and an unchanged classifier."""
DEFAULT_CROP = 85
ARCH_PATTERN = re.compile(
    r"(?P<model>[\w.-]+)@(?P<size>\d{1,4}(?:x\d{1,4})?)(?P<grey>g?):(?P<blocks>[0-4]s?(?:,[0-4]s?)*):"
    rf"(?:(?P<pooled>[1-{MAX_POOLED_UNITS}])(?P<std>d?)|(?P<crop>stock|c[5-9]\d|c100))"
)
_MEAN_POOL = op("pool", GlobalPool(), in_graph=False)
_MEAN_AND_STD_POOL = op("moments", MomentPool(), in_graph=False)


@cache
def units_of(model: str) -> tuple[Unit, ...]:
    """Return the units of a timm model, beginning with its stem. The first call imports torch and timm."""
    from archfront.pruning.timm_families import read_units

    return read_units(model)


class PrunedArch(NamedTuple):
    """The genotype of a pruned network, as parsed from a text such as `mobilenetv3_small_100@128:4s,4,0,3s,2:3d`."""

    model: str
    image: Shape
    configs: tuple[UnitConfig, ...]
    """How each unit is pruned, from the stem to the last unit that is kept."""
    pooled_units: int = 1
    """The number of final units whose inner channels the head pools."""
    pools_std: bool = False
    """Whether the head reads each channel's standard deviation as well as its mean."""
    crop: int | None = None
    """With the model's own classifier, the centre crop in percent, or `STOCK`. With a new head, None."""

    @property
    def resolution(self) -> ImageSize:
        """The size of the input image."""
        return image_size(*self.image[1:])

    @property
    def units(self) -> tuple[Unit, ...]:
        """All the units of the unpruned model."""
        return units_of(self.model)

    @property
    def is_pruned(self) -> bool:
        """Whether any unit differs from the pretrained model's."""
        return self.configs != tuple(unit.unpruned for unit in self.units)

    @property
    def pooled_indexes(self) -> list[int]:
        """The indexes of the units that the head pools."""
        kept = [index for index, config in enumerate(self.configs) if index > 0 and config.width != DROPPED]
        return kept[-self.pooled_units :]

    def pools_std_of(self, index: int) -> bool:
        """Return whether the head reads standard deviations of a unit. One that is already pooled has none."""
        return self.pools_std and not self.units[index].starts_with_pooling

    def at(self, image: Shape) -> "PrunedArch":
        """Return the same network with another input shape."""
        return self._replace(image=image)

    def prefix(self, index: int) -> tuple[object, ...]:
        """Return a key that is equal for architectures that compute the same up to and including unit `index`."""
        return self.model, self.image, self.configs[: index + 1]

    def canonical(self) -> "PrunedArch":
        """Return the nearest valid architecture, in the one form that its network has."""
        configs = self.configs
        if self.crop is not None:
            # The model's own classifier needs the last unit.
            configs += tuple(unit.unpruned for unit in self.units[len(configs) :])
        units = self.units[: len(configs)]
        pairs = zip(units, configs, strict=False)
        arch = self._replace(configs=tuple(_canonical(unit, config, unit is units[-1]) for unit, config in pairs))
        if arch.crop == STOCK and arch.is_pruned:
            arch = arch._replace(crop=DEFAULT_CROP)
        pooled = arch.pooled_indexes
        return arch._replace(pooled_units=len(pooled), pools_std=any(map(arch.pools_std_of, pooled)))

    @property
    def text(self) -> str:
        """The architecture as it is written in tables."""
        blocks = ",".join(f"{config.width}{'s' if config.has_se else ''}" for config in self.configs[1:])
        image = size_text(self.resolution) + ("g" if self.image.channels == 1 else "")
        head = f"{self.pooled_units}{'d' if self.pools_std else ''}"
        if self.crop is not None:
            head = "stock" if self.crop == STOCK else f"c{self.crop}"
        return f"{self.model}@{image}:{blocks}:{head}"


def unpruned_arch(model: str, image: Shape, crop: int | None = None) -> PrunedArch:
    """Return the architecture that keeps all of a timm model, and pools only its last unit."""
    return PrunedArch(model, image, tuple(unit.unpruned for unit in units_of(model)), crop=crop)


def parse_arch(text: str) -> PrunedArch:
    """Parse the text of a pruned network. Raise InputError if it is malformed or not canonical."""
    if not (match := ARCH_PATTERN.fullmatch(text.strip())):
        raise InputError(f"{excerpt(text)} is not like mobilenetv3_small_100@128:4s,4,0,3s,2:3d")
    model, size, grey, blocks, pooled, std, crop = match.groups()
    configs = (UnitConfig(int(block[0]), block.endswith("s")) for block in blocks.split(","))
    image = Shape(1 if grey else 3, *sides(read_size(size)))
    arch = PrunedArch(model, image, (units_of(model)[0].unpruned, *configs), int(pooled or 1), bool(std))
    if crop:
        arch = arch._replace(crop=STOCK if crop == "stock" else int(crop[1:]))
    if arch != arch.canonical():
        raise InputError(f"{model} has no network {text.strip()}; the nearest is {arch.canonical().text}")
    return arch


@lru_cache(maxsize=512)
def layout_of(arch: PrunedArch, classes: int | None) -> Layout:
    """Return the layout of a pruned network. Without `classes` it ends in the pooled features.

    Stored weights are named by the numbers of these steps, so their order must not change.
    """
    net, pooled, pooled_indexes = Layout(arch.image), [], arch.pooled_indexes
    x = net.image
    for index, (unit, config) in enumerate(zip(arch.units, arch.configs, strict=False)):
        if config.width == DROPPED:
            continue
        y = net.add(_unit_ops(unit, config)[0], x)
        if index in pooled_indexes:
            pooled.append(net.add(_MEAN_AND_STD_POOL if arch.pools_std_of(index) else _MEAN_POOL, y))
        if index < len(arch.configs) - 1:
            x = _add_unit_output(net, unit, config, x, y)
    features = net.concat(*pooled) if len(pooled) > 1 else pooled[0]
    if classes:
        net.add(op("head", Classifier(classes), in_graph=False), features)
    return net


def early_layout(arch: PrunedArch, count: int) -> Layout:
    """Return the layout of a network's first `count` units, which ends in the next one's input."""
    net = Layout(arch.image)
    x = net.image
    for unit, config in zip(arch.units, arch.configs[:count], strict=False):
        if config.width != DROPPED:
            x = _add_unit_output(net, unit, config, x, net.add(_unit_ops(unit, config)[0], x))
    return net


def _add_unit_output(net: Layout, unit: Unit, config: UnitConfig, x: int, inner: int) -> int:
    _, projection, shortcut, after = _unit_ops(unit, config)
    y = net.add(projection, inner) if projection else inner
    if unit.shortcut is not None:
        y = net.sum(y, net.add(shortcut, x) if shortcut else x)
    return net.add(after, y) if after else y


@cache
def _unit_ops(unit: Unit, config: UnitConfig) -> tuple[Op, Op | None, Op | None, Op | None]:
    parts = {"projection": unit.projection, "shortcut": unit.shortcut, "after": unit.after}
    projection, shortcut, after = (_op(f"{unit.name}.{name}", part) if part else None for name, part in parts.items())
    return _op(f"{unit.name}.inner{config.width}", unit.pruned_inner(config)), projection, shortcut, after


def _op(name: str, layers: Stage) -> Op:
    """Make an operation with a NASGraph stage for each convolution and pooling. Global pooling ends the graph."""
    stages: list[list[Layer]] = [[]]
    for layer in layers:
        if stages[-1] and isinstance(layer, Conv | Pool):
            stages.append([])
        stages[-1].append(layer)
    return Op(name, tuple(map(tuple, stages)), in_graph=GlobalPool() not in layers)


@cache
def _canonical(unit: Unit, config: UnitConfig, is_last: bool) -> UnitConfig:
    return unit.canonical(config, is_last=is_last)
