"""The chance that a stage joins an input channel to an output channel, estimated once and cached."""

from collections.abc import Iterable
from dataclasses import replace
from math import ceil, gcd, prod

from archfront.common.cache import cached_numbers
from archfront.nasgraph.stages import holds_convolution, probed_layers
from archfront.spaces.layers import (
    Act,
    Conv,
    FactorizedReduce,
    Pool,
    Shape,
    Stage,
    Zero,
    pair,
    shapes_through,
    signature,
)

PAIRS = 100_000


def channel_groups(stage: Stage, shape: Shape) -> int:
    """The number of groups of channels that the stage keeps apart. Only pairs within one can be joined."""
    groups = shape.channels
    for layer in stage:
        if isinstance(layer, Conv | FactorizedReduce):
            groups = gcd(groups, layer.groups if isinstance(layer, Conv) else 1)
    return groups


def edge_probabilities(stages: Iterable[tuple[Stage, Shape]]) -> dict[tuple[Stage, Shape], float]:
    """For each stage, the chance of an edge between two channels of one group."""
    smallest = {entry: _smallest_equivalent(*entry) for entry in stages}
    probes = {signature(*entry): entry for entry in smallest.values()}
    known = cached_numbers(
        "edge-probabilities-1", probes, lambda missing: {key: _estimate(*probes[key]) for key in missing}
    )
    return {entry: known[signature(*equivalent)] for entry, equivalent in smallest.items()}


def _estimate(stage: Stage, shape: Shape) -> float:
    import torch

    from archfront.nasgraph.probe import probe

    pairs = shape.channels * shapes_through(stage, shape)[-1].channels // channel_groups(stage, shape)
    draws = ceil(PAIRS / pairs) if holds_convolution(stage) else 1
    return float(probe(stage, shape, torch.Generator().manual_seed(0), draws).sum() / (pairs * draws))


def _smallest_equivalent(stage: Stage, shape: Shape) -> tuple[Stage, Shape]:
    """A stage with the same edge probability that is quicker to probe, and that more stages share."""
    stage = probed_layers(stage)
    weighted = [layer for layer in stage if isinstance(layer, Conv | FactorizedReduce)]
    channels = shape.channels
    if len(weighted) == 1:
        # Each pair of channels has a kernel of its own, so one input channel stands for them all.
        lone = weighted[0]
        wide = replace(lone, channels=PAIRS, groups=1) if isinstance(lone, Conv) else FactorizedReduce(PAIRS)
        # Around a lone convolution an activation keeps the sign, which is all that counts.
        stage = tuple(wide if layer is lone else layer for layer in stage if not _keeps_sign(layer, stage))
        channels = 1
    return stage, Shape(channels, *(_smallest_size(stage, size) for size in shape[1:]))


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
