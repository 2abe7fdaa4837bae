"""Choose each activation's int8 range, after equalising its channels wherever that leaves the output unchanged."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from archfront.deploy.graph import RELU6, UNIT, Graph, Node
from archfront.deploy.int8.operators import (
    MAX_DEPTHWISE_WEIGHT,
    Range,
    connected_groups,
    quant_params_for,
    with_quant_params,
)
from archfront.deploy.int8.simulation import fake_quantise_, node_outputs

SAMPLED_VALUES = 60_000
# Ranges from a few images are rough, so channels are only partly equalised: by this power of their ratio.
EQUALISATION = 0.85
EQUALISED_RANGE, SMALLEST_GATE = 20, 1 / 256
CLIPS = (1, 0.8, 0.64, 0.5, 0.4, 0.3, 0.22, 0.15)
"""The fractions of an observed extreme that are tried as the end of a range."""
VARIANCE_FLOOR = 0.01
_SCALE_EQUIVARIANT = ("add", "sub", "clamp", "avg", "max", "mean")
_SMOOTH = ("sigmoid", "gelu")


class _Statistics(NamedTuple):
    """One activation's lowest and highest value in each channel, and a [pixels, channels] sample of it."""

    low: Tensor
    high: Tensor
    sample: Tensor


def equalise_and_choose_ranges(graph: Graph, images: Tensor) -> Graph:
    """Return an equivalent graph with equalised channels and a quantisation on each node. Weights stay in float."""
    observed = [_statistics(values) for values in node_outputs(graph, images)]
    gains = _gains(graph, [torch.maximum(-statistics.low, statistics.high) for statistics in observed])
    readers: list[set[str]] = [set() for _ in graph]
    for node in graph:
        for source in node.inputs:
            readers[source].add(node.kind)
    ranges = [
        _clipped_range(node, _Statistics(*(part * gain for part in statistics)), kinds)
        for node, statistics, gain, kinds in zip(graph, observed, gains, readers, strict=True)
    ]
    scaled = [
        node if node.weight is None else _scaled(node, gains[node.inputs[0]], gain)
        for node, gain in zip(graph, gains, strict=True)
    ]
    return with_quant_params(scaled, ranges)


def pixel_rows(values: Tensor, limit: int) -> Tensor:
    """Return NCHW values as [pixels, channels]: a seeded sample of `limit` rows, if there are more."""
    rows = values.permute(0, 2, 3, 1).flatten(0, 2)
    if len(rows) <= limit:
        return rows.clone()
    return rows[torch.randint(len(rows), (limit,), generator=torch.Generator().manual_seed(0))]


def _statistics(values: Tensor) -> _Statistics:
    rows = values.permute(0, 2, 3, 1).flatten(0, 2)
    sample = pixel_rows(values, max(256, SAMPLED_VALUES // values.shape[1]))
    return _Statistics(rows.amin(dim=0), rows.amax(dim=0), sample)


def _gains(graph: Graph, sizes: list[Tensor]) -> list[Tensor]:
    """Return the factor by which to scale each channel of each node.

    Weights can absorb any factor, ReLUs and sums pass it on, and sigmoid, GELU and ReLU6 allow none.
    """
    ties = [(index, *node.inputs) for index, node in enumerate(graph) if node.kind in _SCALE_EQUIVARIANT]
    groups = connected_groups(len(graph), ties)
    fixed = {groups[0], groups[-1]}
    for index, node in enumerate(graph):
        if node.kind in _SMOOTH or node.clamp == RELU6:
            fixed |= {groups[index], *(groups[list(node.inputs)] if node.weight is None else ())}
    gated = {groups[node.inputs[0]] for node in graph if node.is_swish_gate}
    firsts = np.unique(groups, return_index=True)[1]
    # Products and concatenations take their gains from their inputs. A sum can follow those, as it does a MobileNetV3's
    # stem, but they cannot also suit a gate or an earlier term of the sum.
    derived = {index: node for index, node in enumerate(graph) if node.kind in ("mul", "concat")}
    fixed |= {groups[index] for index in derived if groups[index] in gated or index not in firsts}
    while True:
        sources = [source for index, node in derived.items() if groups[index] in fixed for source in node.inputs]
        if fixed.issuperset(groups[sources]):
            break
        fixed.update(groups[sources])
    gains: dict[int, Tensor] = {}
    for index, (node, group) in enumerate(zip(graph, groups, strict=True)):
        if group in gains:
            continue
        size = torch.stack([sizes[member] for member in np.flatnonzero(groups == group)]).amax(dim=0)
        input_gains = [gains[groups[source]] for source in node.inputs]
        largest, levels = float(size.max()), MAX_DEPTHWISE_WEIGHT
        if group in fixed or not largest:
            gains[group] = torch.ones_like(size)
        elif index in derived:
            gains[group] = torch.cat(input_gains) if node.kind == "concat" else input_gains[0] * input_gains[1]
        elif node.clamp == UNIT:
            gains[group] = size.clamp(min=SMALLEST_GATE) ** -EQUALISATION
            if node.is_swish_gate:
                inverse = (levels * input_gains[0].min() / input_gains[0]).round()
                gains[group] = (inverse * gains[group]).round().clamp(max=levels) / inverse
        else:
            # The inverse gains are whole multiples of one value, so that a swish's gate needs only one scale.
            inverse = (levels * (size / largest) ** EQUALISATION).ceil().clamp(min=1)
            gains[group] = levels / inverse * (EQUALISED_RANGE / largest)
    return [gains[group] for group in groups]


def _scaled(node: Node, input_gains: Tensor, output_gains: Tensor) -> Node:
    """Return a weighted node that takes inputs scaled by one set of gains and gives outputs scaled by the other."""
    inputs = np.repeat(input_gains.numpy().reshape(node.groups, -1), len(output_gains) // node.groups, axis=0)
    factors = output_gains.numpy()[:, None] / inputs
    return replace(node, weight=node.weight * factors[:, :, None, None], bias=node.bias * output_gains.numpy())


def _clipped_range(node: Node, observed: _Statistics, readers: set[str]) -> Range:
    """Return an activation's range, clipped where that reduces the quantisation error.

    Each channel's error is divided by its variance, so that channels with small values count too.
    """
    low, high, sample = float(observed.low.min()), float(observed.high.max()), observed.sample
    if node.clamp == UNIT:
        return UNIT
    if node.kind == "image" or not readers or readers <= {"concat", "sub"} or node.shape[1:] == (1, 1):
        return low, high
    variance = sample.var(dim=0, correction=0)
    importance = 1 / (variance + VARIANCE_FLOOR * variance.mean() + 1e-12)

    def error(candidate: Range) -> float:
        rounded = fake_quantise_(sample.clone(), quant_params_for(*candidate))
        return float(rounded.sub_(sample).square_().sum(dim=0) @ importance)

    _, high = min(((low, high * clip) for clip in CLIPS), key=error)
    return min(((low * clip, high) for clip in CLIPS), key=error) if low < 0 else (low, high)
