"""Choose each activation's grid, after bringing its channels closer to one size wherever that changes nothing."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from archfront.deploy.backends.graph import RELU6, UNIT, Graph, Node
from archfront.deploy.int8.form import LARGEST_DEPTHWISE_WEIGHT, Ends, grid_over, tied_groups, with_grids
from archfront.deploy.int8.simulation import outputs, rounded

SAMPLED_VALUES = 60_000
# Ranges from a few images are rough, so channels are brought only part of the way, as a power of their ratio.
EVENING = 0.85
EVENED_RANGE, SMALLEST_GATE = 20, 1 / 256
CLIPS = (1, 0.8, 0.64, 0.5, 0.4, 0.3, 0.22, 0.15)
VARIANCE_FLOOR = 0.01
_PASS_GAINS = ("add", "sub", "clamp", "avg", "max", "mean")
_CURVED = ("sigmoid", "gelu")


class _Seen(NamedTuple):
    """Of one activation, with channels last."""

    low: Tensor
    high: Tensor
    sample: Tensor


def evened_and_ranged(graph: Graph, images: Tensor) -> Graph:
    """An integer form that computes the same output, with a grid on each node. Its weights are still floats."""
    seen = [_seen(values) for values in outputs(graph, images)]
    gains = _gains(graph, [torch.maximum(-each.low, each.high) for each in seen])
    readers: list[set[str]] = [set() for _ in graph]
    for node in graph:
        for source in node.inputs:
            readers[source].add(node.kind)
    ends = [
        _ends(node, _Seen(*(part * gain for part in each)), kinds)
        for node, each, gain, kinds in zip(graph, seen, gains, readers, strict=True)
    ]
    scaled = [
        node if node.weight is None else _scaled(node, gains[node.inputs[0]], gain)
        for node, gain in zip(graph, gains, strict=True)
    ]
    return with_grids(scaled, ends)


def pixel_rows(values: Tensor, most: int) -> Tensor:
    """[pixels, channels]: about `most` of them at most, always the same ones."""
    rows = values.permute(0, 2, 3, 1).flatten(0, 2)
    if len(rows) <= most:
        return rows.clone()
    return rows[torch.randint(len(rows), (most,), generator=torch.Generator().manual_seed(0))]


def _seen(values: Tensor) -> _Seen:
    rows = values.permute(0, 2, 3, 1).flatten(0, 2)
    return _Seen(rows.amin(dim=0), rows.amax(dim=0), pixel_rows(values, max(256, SAMPLED_VALUES // values.shape[1])))


def _gains(graph: Graph, sizes: list[Tensor]) -> list[Tensor]:
    """A factor for each channel of each node. Weights undo any, ReLUs and sums pass them on, and curves allow none."""
    groups = tied_groups(len(graph), [(at, *node.inputs) for at, node in enumerate(graph) if node.kind in _PASS_GAINS])
    fixed = {groups[0], groups[-1]}
    for place, node in enumerate(graph):
        if node.kind in _CURVED or node.clamp == RELU6:
            fixed |= {groups[place], *(groups[list(node.inputs)] if node.weight is None else ())}
    bound = {groups[node.inputs[0]] for node in graph if node.kind == "add" or node.is_swish_gate}
    # Products and joins take their gains from their inputs, so they cannot also suit a sum or a gate.
    derived = {place: node for place, node in enumerate(graph) if node.kind in ("mul", "concat")}
    fixed |= bound.intersection(groups[list(derived)])
    while more := {groups[i] for at, node in derived.items() if groups[at] in fixed for i in node.inputs} - fixed:
        fixed |= more
    gains: dict[int, Tensor] = {}
    for place, (node, group) in enumerate(zip(graph, groups, strict=True)):
        if group in gains:
            continue
        size = torch.stack([sizes[member] for member in np.flatnonzero(groups == group)]).amax(dim=0)
        entering = [gains[groups[source]] for source in node.inputs]
        largest, steps = float(size.max()), LARGEST_DEPTHWISE_WEIGHT
        if group in fixed or not largest:
            gains[group] = torch.ones_like(size)
        elif place in derived:
            gains[group] = torch.cat(entering) if node.kind == "concat" else entering[0] * entering[1]
        elif node.clamp == UNIT:
            gains[group] = size.clamp(min=SMALLEST_GATE) ** -EVENING
            if node.is_swish_gate:
                undoing = (steps * entering[0].min() / entering[0]).round()
                gains[group] = (undoing * gains[group]).round().clamp(max=steps) / undoing
        else:
            # What undoes these is a whole number of steps, so that a swish's gate needs only one scale.
            gains[group] = steps / (steps * (size / largest) ** EVENING).ceil().clamp(min=1) * (EVENED_RANGE / largest)
    return [gains[group] for group in groups]


def _scaled(node: Node, entering: Tensor, leaving: Tensor) -> Node:
    inputs = np.repeat(entering.numpy().reshape(node.groups, -1), len(leaving) // node.groups, axis=0)
    factors = leaving.numpy()[:, None] / inputs
    return replace(node, weight=node.weight * factors[:, :, None, None], bias=node.bias * leaving.numpy())


def _ends(node: Node, seen: _Seen, readers: set[str]) -> Ends:
    """Clipped where that lessens the error. A channel's counts against its variance, for the quiet ones' sake."""
    low, high, sample = float(seen.low.min()), float(seen.high.max()), seen.sample
    if node.clamp == UNIT:
        return UNIT
    if node.kind == "image" or not readers or readers <= {"concat", "sub"} or node.shape[1:] == (1, 1):
        return low, high
    variance = sample.var(dim=0, correction=0)
    importance = 1 / (variance + VARIANCE_FLOOR * variance.mean() + 1e-12)

    def error(ends: Ends) -> float:
        return float(rounded(sample.clone(), grid_over(*ends)).sub_(sample).square_().sum(dim=0) @ importance)

    _, high = min(((low, high * clip) for clip in CLIPS), key=error)
    return min(((low * clip, high) for clip in CLIPS), key=error) if low < 0 else (low, high)
