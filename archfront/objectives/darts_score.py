"""`darts_score`: a quality score of a DARTS genotype, from its two cells alone.

docs/methods.md gives the formula, and docs/figures.md how well it ranks.
"""

from typing import NamedTuple

import numpy as np

from archfront.common.errors import InputError
from archfront.network.layers import Act, Conv, Pool, pair
from archfront.network.layout import Genes
from archfront.objectives.objective import About, Context, Objective, Values
from archfront.spaces.darts import CellEdges, Darts
from archfront.spaces.darts_ops import cell_operation

CAPACITY_WEIGHT, SHORTCUT_WEIGHT, POOLING_WEIGHT = 0.5, 0.5, 0.15
OFF_PLACE = 0.2
"""What a convolution counts for on a normal cell's inner edge, or on an edge from a reduction cell's input."""
MOST_SHORTCUTS = 2
"""They cost nothing, so without a limit a search would fill the cell with them."""
REACH_UNIT = 4
"""The pixels that a separable 3×3 convolution adds to a receptive field."""


class Terms(NamedTuple):
    """An entry for each architecture. All but `capacity` are of the normal cell, which most of a network repeats."""

    depth: Values
    """The most rectifiers on any path."""
    reach: Values
    """The most pixels that any path's convolutions add to the receptive field."""
    capacity: Values
    shortcuts: Values
    """Identities from the cell's inputs."""
    poolings: Values
    """Of the cell's own nodes."""


def darts_score(name: str, context: Context) -> Objective:
    space = context.space
    if not isinstance(space, Darts):
        raise InputError(f"{name} scores the genotypes of darts and NDS, not the {space.name} space; use graph_score")
    ranking = (
        "Kendall τ with CIFAR-10 accuracy is 0.72 on small trained networks, and 0.42 with NAS-Bench-301's estimates."
        if name in space.known_qualities
        else "It is unvalidated in this space, and sees neither width nor depth."
    )
    trust = f"A training-free score of the two cells' wiring and operations, not an accuracy. {ranking}"

    def values(genes: Genes) -> Values:
        return np.where(space.connected(genes), combined(score_terms(space, genes)), 0)

    return Objective(About(name=name, kind="proxy", maximize=True, trust=trust), values)


def combined(terms: Terms) -> Values:
    shortcuts = np.sqrt(np.minimum(terms.shortcuts, MOST_SHORTCUTS))
    exponent = CAPACITY_WEIGHT * terms.capacity + SHORTCUT_WEIGHT * shortcuts - POOLING_WEIGHT * terms.poolings
    # Rounded, so that two spellings of one cell tie.
    return np.log1p((1 + terms.depth) * (1 + terms.reach / REACH_UNIT) * np.exp(exponent)).round(9)


def score_terms(space: Darts, genes: Genes) -> Terms:
    rectifiers, reach, is_identity, is_pooling = np.array([_traits(name) for name in space.operations]).T
    normal, reduction = space.cell_edges(genes)
    # A separable convolution has two rectifiers and counts 1; a dilated one has one and counts a quarter.
    capacity = (rectifiers / 2) ** 2

    def total(cell: CellEdges, trait: Values, where: np.ndarray) -> Values:
        return (trait[cell.operations] * (cell.is_live & where)).sum(axis=1)

    outer, reduction_outer = normal.sources < 2, reduction.sources < 2
    in_place = total(normal, capacity, outer) + total(reduction, capacity, ~reduction_outer)
    off_place = total(normal, capacity, ~outer) + total(reduction, capacity, reduction_outer)
    return Terms(
        depth=_longest_path(normal, rectifiers),
        reach=_longest_path(normal, reach),
        capacity=in_place + OFF_PLACE * off_place,
        shortcuts=total(normal, is_identity, outer),
        poolings=total(normal, is_pooling, ~outer),
    )


def _traits(operation: str) -> tuple[float, float, float, float]:
    """Its rectifiers, the pixels that its convolutions add to the field, and whether it is an identity or pools."""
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
