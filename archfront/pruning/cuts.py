"""One network inside a pretrained model: its text and its layout."""

import re
from functools import cache, lru_cache
from typing import NamedTuple

from archfront.common.errors import InputError, excerpt
from archfront.common.sizes import ImageSize, image_size, read_size, sides, size_text
from archfront.network.layers import Classifier, GlobalPool, MomentPool, Op, Shape, op
from archfront.network.layout import Layout
from archfront.pruning import timm_reader
from archfront.pruning.units import DROPPED, Trim, Unit, staged

MOST_POOLED = 4
STOCK, USUAL_CROP = 0, 85
SPELLING = re.compile(
    r"(?P<model>[\w.-]+)@(?P<size>\d{1,4}(?:x\d{1,4})?)(?P<grey>g?):(?P<blocks>[0-4]s?(?:,[0-4]s?)*):"
    rf"(?:(?P<pooled>[1-{MOST_POOLED}])(?P<deviations>d?)|(?P<crop>stock|c[5-9]\d|c100))"
)


class Cut(NamedTuple):
    model: str
    image: Shape
    trims: tuple[Trim, ...]
    """For the stem, and then for each block up to the last that is kept."""
    pooled: int
    """How many of the last blocks the head reads."""
    deviations: bool
    """Whether it reads each channel's standard deviation beside its mean."""
    crop: int | None = None
    """Set where the model's own classifier is the head: the centre crop in percent, or `STOCK` for timm's model."""

    @property
    def resolution(self) -> ImageSize:
        return image_size(*self.image[1:])

    @property
    def units(self) -> tuple[Unit, ...]:
        return timm_reader.units_of(self.model)

    @property
    def pooled_places(self) -> list[int]:
        return [place for place, trim in enumerate(self.trims) if place and trim.quarters != DROPPED][-self.pooled :]

    def reads_deviations(self, place: int) -> bool:
        return self.deviations and not self.units[place].is_pooled

    def canonical(self) -> "Cut":
        wholes = tuple(unit.whole for unit in self.units)
        # The model's own classifier needs its last block.
        given = self.trims if self.crop is None else self.trims + wholes[len(self.trims) :]
        units = self.units[: len(given)]
        trims = (_possible(unit, trim, unit is units[-1]) for unit, trim in zip(units, given, strict=False))
        cut = self._replace(trims=tuple(trims))
        if cut.crop == STOCK and cut.trims != wholes:
            cut = cut._replace(crop=USUAL_CROP)
        places = cut.pooled_places
        return cut._replace(pooled=len(places), deviations=any(map(cut.reads_deviations, places)))

    @property
    def text(self) -> str:
        blocks = ",".join(f"{trim.quarters}{'s' if trim.excites else ''}" for trim in self.trims[1:])
        image = size_text(self.resolution) + ("g" if self.image.channels == 1 else "")
        head = f"{self.pooled}{'d' if self.deviations else ''}"
        if self.crop is not None:
            head = "stock" if self.crop == STOCK else f"c{self.crop}"
        return f"{self.model}@{image}:{blocks}:{head}"


def read_cut(text: str) -> Cut:
    if not (match := SPELLING.fullmatch(text.strip())):
        raise InputError(f"{excerpt(text)} is not like mobilenetv3_small_100@128:4s,4,0,3s,2:3d")
    model, size, grey, blocks, pooled, deviations, crop = match.groups()
    trims = (Trim(int(block[0]), block.endswith("s")) for block in blocks.split(","))
    image = Shape(1 if grey else 3, *sides(read_size(size)))
    cut = Cut(model, image, (timm_reader.units_of(model)[0].whole, *trims), int(pooled or 1), bool(deviations))
    if crop:
        cut = cut._replace(crop=STOCK if crop == "stock" else int(crop[1:]))
    if cut != cut.canonical():
        raise InputError(f"{model} has no network {text.strip()}; the nearest is {cut.canonical().text}")
    return cut


@lru_cache(maxsize=512)
def layout_of(cut: Cut, classes: int | None) -> Layout:
    """Without `classes` it ends in what the head would read. Stored weights are named by these steps' numbers."""
    net, pooled, places = Layout(cut.image), [], cut.pooled_places
    x = net.image
    for place, (unit, trim) in enumerate(zip(cut.units, cut.trims, strict=False)):
        if trim.quarters == DROPPED:
            continue
        inner, projection, shortcut, after = _ops(unit, trim)
        y = net.add(inner, x)
        if place in places:
            pooled.append(net.add(_POOLS[cut.reads_deviations(place)], y))
        if place < len(cut.trims) - 1:
            y = net.add(projection, y) if projection else y
            if unit.shortcut is not None:
                y = net.sum(y, net.add(shortcut, x) if shortcut else x)
            x = net.add(after, y) if after else y
    features = net.concat(*pooled) if len(pooled) > 1 else pooled[0]
    if classes:
        net.add(op("head", Classifier(classes), in_graph=False), features)
    return net


_POOLS = {False: op("pool", GlobalPool(), in_graph=False), True: op("moments", MomentPool(), in_graph=False)}


@cache
def _ops(unit: Unit, trim: Trim) -> tuple[Op, Op | None, Op | None, Op | None]:
    parts = {"projection": unit.projection, "shortcut": unit.shortcut, "after": unit.after}
    projection, shortcut, after = (
        staged(f"{unit.name}.{name}", part) if part else None for name, part in parts.items()
    )
    return staged(f"{unit.name}.inner{trim.quarters}", unit.inner_layers(trim)), projection, shortcut, after


@cache
def _possible(unit: Unit, trim: Trim, is_last: bool) -> Trim:
    return unit.possible(trim, is_last=is_last)
