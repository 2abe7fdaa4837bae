"""`darts_score`: a quality score of a DARTS genotype, from its two cells alone.

docs/methods.md gives the formula, and docs/figures.md how well it ranks.
"""

from typing import NamedTuple

import numpy as np

from archfront.common.errors import InputError
from archfront.network.layers import Act, Conv, Pool
from archfront.network.layout import Genes
from archfront.network.shapes import pair
from archfront.objectives.objective import Context, Objective, ObjectiveInfo, Values
from archfront.spaces.darts import CellEdges, Darts
from archfront.spaces.darts_ops import cell_operation

CAPACITY_WEIGHT, SHORTCUT_WEIGHT, POOLING_WEIGHT = 0.5, 0.5, 0.15
SECONDARY_EDGE_WEIGHT = 0.2
"""The weight of a convolution on a normal cell's inner edge, or on an edge from a reduction cell's input."""
MAX_SHORTCUTS = 2
"""The most shortcuts that count. They cost nothing, so without a limit a search would fill the cell with them."""
REACH_UNIT = 4
"""The pixels that a separable 3×3 convolution adds to a receptive field."""


class Terms(NamedTuple):
    """The score's terms, each [architectures]. All but `capacity` describe the normal cell, which repeats most."""

    depth: Values
    """The largest number of ReLUs on any path."""
    reach: Values
    """The most pixels that any path's convolutions add to the receptive field."""
    capacity: Values
    """The weighted count of both cells' convolutions."""
    shortcuts: Values
    """The number of identities from the cell's inputs."""
    poolings: Values
    """The number of poolings of the cell's inner nodes."""


def darts_score(name: str, context: Context) -> Objective:
    """Build `darts_score`, which is 0 for a genotype with a disconnected cell."""
    space = context.space
    if not isinstance(space, Darts):
        raise InputError(f"{name} scores the genotypes of darts and NDS, not the {space.name} space; use graph_score")
    ranking = (
        "Kendall τ with CIFAR-10 accuracy is 0.72 on small trained networks, and 0.41 with NAS-Bench-301's estimates."
        if name in space.quality_objectives
        else "It is unvalidated in this space, and sees neither width nor depth."
    )
    trust = f"A training-free score of the two cells' wiring and operations, not an accuracy. {ranking}"

    def values(genes: Genes) -> Values:
        return np.where(space.connected(genes), _combined(_score_terms(space, genes)), 0)

    return Objective(ObjectiveInfo(name=name, kind="proxy", maximize=True, trust=trust), values)


def _combined(terms: Terms) -> Values:
    shortcuts = np.sqrt(np.minimum(terms.shortcuts, MAX_SHORTCUTS))
    exponent = CAPACITY_WEIGHT * terms.capacity + SHORTCUT_WEIGHT * shortcuts - POOLING_WEIGHT * terms.poolings
    # Rounded, so that two encodings of one cell tie.
    return np.log1p((1 + terms.depth) * (1 + terms.reach / REACH_UNIT) * np.exp(exponent)).round(9)


def _score_terms(space: Darts, genes: Genes) -> Terms:
    activations, reach, is_identity, is_pooling = np.array([_traits(name) for name in space.operations]).T
    normal, reduction = space.cell_edges(genes)
    # A separable convolution has two ReLUs and counts 1; a dilated one has one and counts a quarter.
    capacity = (activations / 2) ** 2

    def total(cell: CellEdges, trait: Values, where: np.ndarray) -> Values:
        return (trait[cell.operations] * (cell.is_live & where)).sum(axis=1)

    outer, reduction_outer = normal.sources < 2, reduction.sources < 2
    primary = total(normal, capacity, outer) + total(reduction, capacity, ~reduction_outer)
    secondary = total(normal, capacity, ~outer) + total(reduction, capacity, reduction_outer)
    return Terms(
        depth=_longest_path(normal, activations),
        reach=_longest_path(normal, reach),
        capacity=primary + SECONDARY_EDGE_WEIGHT * secondary,
        shortcuts=total(normal, is_identity, outer),
        poolings=total(normal, is_pooling, ~outer),
    )


def _traits(operation: str) -> tuple[float, float, float, float]:
    """Return an operation's ReLU count, its growth of the receptive field, and whether it is an identity or pools."""
    (layers,) = cell_operation(operation, channels=1, stride=1).stages
    return (
        sum(isinstance(layer, Act) for layer in layers),
        sum(layer.dilation * (sum(pair(layer.kernel)) / 2 - 1) for layer in layers if isinstance(layer, Conv)),
        not layers,
        any(isinstance(layer, Pool) for layer in layers),
    )


def _longest_path(cell: CellEdges, lengths: Values) -> Values:
    count, edges = cell.sources.shape
    longest, rows = np.zeros((count, 2 + edges // 2)), np.arange(count)
    for edge in range(edges):
        through = longest[rows, cell.sources[:, edge]] + lengths[cell.operations[:, edge]]
        longest[:, 2 + edge // 2] = np.maximum(longest[:, 2 + edge // 2], through * cell.is_live[:, edge])
    return longest.max(axis=1)
