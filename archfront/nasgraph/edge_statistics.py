"""The probability that a stage connects an input channel to an output channel, estimated once and cached.

Probing needs torch, so it is imported only for a stage that is neither shipped nor cached.
"""

import json
from collections.abc import Iterable
from functools import cache
from math import ceil, gcd
from pathlib import Path
from typing import NamedTuple

from archfront.common.cache import cached_values
from archfront.nasgraph.stages import convolutions, holds_convolution, smallest_equivalent
from archfront.network.blocks import Stage, has_custom_layer, shapes_through, signature
from archfront.network.layers import Conv, Module
from archfront.network.shapes import Shape

SAMPLED_PAIRS = 100_000
MAX_MODULE_DRAWS = 300
SHIPPED = Path(__file__).with_name("edge_statistics.json")


def channel_groups(stage: Stage, shape: Shape) -> int:
    """Return the number of independent groups of channels in a stage. Edges exist only within a group."""
    if has_custom_layer(stage):
        from archfront.nasgraph.module_probe import separate_groups

        return separate_groups(*smallest_equivalent(stage, shape, 0))
    groups = shape.channels
    for layer in convolutions(stage):
        groups = gcd(groups, layer.groups if isinstance(layer, Conv) else 1)
    return groups


class EdgeStatistics(NamedTuple):
    """The distribution of a stage's edges over random weights."""

    probability: float
    """The probability of an edge between two channels of one group."""
    out_dispersion: float
    """The variance of an input channel's degree, relative to that of independent edges."""
    in_dispersion: float
    """The variance of an output channel's degree, relative to that of independent edges."""


def edge_statistics(
    stages: Iterable[tuple[Stage, Shape]], threshold: float
) -> dict[tuple[Stage, Shape], EdgeStatistics]:
    """Return the statistics of each stage and input shape: shipped, cached, or else estimated now."""
    smallest = {entry: smallest_equivalent(*entry, threshold) for entry in stages}
    probes = {_cache_key(*entry): entry for entry in smallest.values()}
    known = {} if threshold else _shipped()
    if missing := [key for key in probes if key not in known]:
        name = f"edge-odds-1-above-{threshold:g}"
        known = known | cached_values(name, missing, lambda key: estimate(*probes[key], threshold))
    return {entry: EdgeStatistics(*known[_cache_key(*equivalent)]) for entry, equivalent in smallest.items()}


def _cache_key(stage: Stage, shape: Shape) -> str:
    """Return a stage's cache key. It includes the traced calls of a user's modules, since an edit may change edges."""
    layers = zip(stage, shapes_through(stage, shape), strict=False)
    calls = (layer.traced(input_shape).calls for layer, input_shape in layers if isinstance(layer, Module))
    return " ".join([signature(stage, shape), *calls])


@cache
def _shipped() -> dict[str, list[float]]:
    """Load the results of `estimate` for the built-in spaces' stages, so that searching them needs no torch."""
    return json.loads(SHIPPED.read_bytes())


def estimate(stage: Stage, shape: Shape, threshold: float) -> EdgeStatistics:
    """Estimate a stage's statistics by probing about `SAMPLED_PAIRS` pairs of channels."""
    from archfront.nasgraph.probe import probe, seeded

    groups, outputs = channel_groups(stage, shape), shapes_through(stage, shape)[-1].channels
    pairs = shape.channels * outputs // groups
    draws = ceil(SAMPLED_PAIRS / pairs) if holds_convolution(stage) else 1
    if has_custom_layer(stage):
        draws = min(ceil(SAMPLED_PAIRS / pairs), MAX_MODULE_DRAWS)
    edges = probe(stage, shape, seeded(0), threshold, draws)
    probability = float(edges.sum() / (pairs * draws))
    if probability in (0, 1) or (len(convolutions(stage)) == 1 and not has_custom_layer(stage)):
        return EdgeStatistics(probability, 1, 1)
    independent = probability * (1 - probability) / groups
    return EdgeStatistics(
        probability, *(float(edges.sum(axis).var() / (edges.shape[axis] * independent)) for axis in (2, 1))
    )
