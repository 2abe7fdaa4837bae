"""The chance that a stage joins an input channel to an output channel, estimated once and cached."""

import json
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from math import ceil, gcd, prod
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from archfront.common.cache import cached_numbers
from archfront.common.deferred import deferred
from archfront.common.errors import InputError
from archfront.nasgraph import probe
from archfront.nasgraph.stages import holds_convolution, probed_layers
from archfront.network.layers import (
    Act,
    Conv,
    FactorizedReduce,
    Module,
    Pool,
    Shape,
    Stage,
    Zero,
    holds_module,
    pair,
    shapes_through,
    signature,
)

if TYPE_CHECKING:
    from archfront.nasgraph import module_probe
else:
    module_probe = deferred("archfront.nasgraph.module_probe")

PAIRS = 100_000
WIDE = 2000
# Nothing says how far a user's module sees, and this holds the borders of kernels up to 11 wide.
MODULE_SIDE = 12
MODULE_DRAWS = 300
SHIPPED = Path(__file__).with_name("edge_odds.json")


def channel_groups(stage: Stage, shape: Shape) -> int:
    """The number of groups of channels that the stage keeps apart. Only pairs within one can be joined."""
    if holds_module(stage):
        return module_probe.separate_groups(*smallest_equivalent(stage, shape, 0))
    groups = shape.channels
    for layer in _weighted(stage):
        groups = gcd(groups, layer.groups if isinstance(layer, Conv) else 1)
    return groups


class EdgeOdds(NamedTuple):
    chance: float
    """Of an edge between two channels of one group."""
    out_dispersion: float
    """The variance of an input channel's edges, over what it would be if edges were independent."""
    in_dispersion: float
    """The same for an output channel."""


def edge_odds(stages: Iterable[tuple[Stage, Shape]], threshold: float) -> dict[tuple[Stage, Shape], EdgeOdds]:
    smallest = {entry: smallest_equivalent(*entry, threshold) for entry in stages}
    probes = {_cache_key(*entry): entry for entry in smallest.values()}
    known = {} if threshold else _shipped()
    if missing := [key for key in probes if key not in known]:
        name = f"edge-odds-1-above-{threshold:g}"
        known = known | cached_numbers(name, missing, lambda key: estimate(*probes[key], threshold))
    return {entry: EdgeOdds(*known[_cache_key(*equivalent)]) for entry, equivalent in smallest.items()}


def _cache_key(stage: Stage, shape: Shape) -> str:
    """Any edit to a user's module may change its edges."""
    layers = zip(stage, shapes_through(stage, shape), strict=False)
    calls = (layer.traced(entering).calls for layer, entering in layers if isinstance(layer, Module))
    return " ".join([signature(stage, shape), *calls])


@cache
def _shipped() -> dict[str, list[float]]:
    """What `estimate` gives for the stages of the built-in spaces, so that searching them needs no torch."""
    return json.loads(SHIPPED.read_bytes())


def estimate(stage: Stage, shape: Shape, threshold: float) -> EdgeOdds:
    groups, outputs = channel_groups(stage, shape), shapes_through(stage, shape)[-1].channels
    pairs = shape.channels * outputs // groups
    draws = ceil(PAIRS / pairs) if holds_convolution(stage) else 1
    if holds_module(stage):
        draws = min(ceil(PAIRS / pairs), MODULE_DRAWS)
    edges = probe.probe(stage, shape, probe.seeded(0), threshold, draws)
    chance = float(edges.sum() / (pairs * draws))
    if chance in (0, 1) or (len(_weighted(stage)) == 1 and not holds_module(stage)):
        return EdgeOdds(chance, 1, 1)
    independent = chance * (1 - chance) / groups
    return EdgeOdds(chance, *(float(edges.sum(axis).var() / (edges.shape[axis] * independent)) for axis in (2, 1)))


def _weighted(stage: Stage) -> list[Conv | FactorizedReduce]:
    return [layer for layer in stage if isinstance(layer, Conv | FactorizedReduce)]


def smallest_equivalent(stage: Stage, shape: Shape, threshold: float) -> tuple[Stage, Shape]:
    """A stage with the same odds that is quicker to probe, and that more stages share."""
    stage = probed_layers(stage)
    if holds_module(stage):
        return stage, shape if threshold else _smaller_input(stage, shape)
    if len(weighted := _weighted(stage)) == 1:
        # Each pair of channels has a kernel of its own, so one input channel stands for them all.
        lone = weighted[0]
        wide = replace(lone, channels=WIDE, groups=1) if isinstance(lone, Conv) else FactorizedReduce(WIDE)
        stage, shape = tuple(wide if layer is lone else layer for layer in stage), shape._replace(channels=1)
    if threshold:
        return stage, shape
    # At a threshold of 0 only signs count.
    if not stage:
        return stage, Shape(1, 1, 1)
    stage = tuple(layer for layer in stage if not _keeps_sign(layer, stage)) if len(weighted) == 1 else stage
    return stage, Shape(shape.channels, *(_smallest_size(stage, size) for size in shape[1:]))


@cache
def _smaller_input(stage: Stage, shape: Shape) -> Shape:
    """Unless a module's weights or channels depend on its input's size, or it takes no other."""

    def sizes(entering: Shape) -> list[tuple[int, int]]:
        layers = zip(stage, shapes_through(stage, entering), strict=False)
        return [(layer.params(each), layer.output(each).channels) for layer, each in layers]

    height, width = (min(size, MODULE_SIDE + size % 2) for size in shape[1:])
    smaller = shape._replace(height=height, width=width)
    try:
        return smaller if sizes(smaller) == sizes(shape) else shape
    except InputError:
        return shape


def _keeps_sign(layer: object, stage: Stage) -> bool:
    return isinstance(layer, Act) and layer in (stage[0], stage[-1])


def _smallest_size(stage: Stage, size: int) -> int:
    """On a constant input only the borders differ, so the middle of a large image can be cut out."""
    if not all(isinstance(layer, Act | Conv | Pool | Zero | FactorizedReduce) for layer in stage):
        return size
    strides, field = [1], 1
    for layer in stage:
        if isinstance(layer, Conv | Pool):
            field += (max(pair(layer.kernel)) - 1) * getattr(layer, "dilation", 1) * prod(strides)
        strides.append(2 if isinstance(layer, FactorizedReduce) else max(pair(getattr(layer, "stride", 1))))
    stride = prod(strides)
    needed = field + stride
    return min(size, needed + (size - needed) % stride)
