"""The choices of AutoFormer's tiny space (Chen et al., 2021), in DeiT's network.

The genes are the width, the depth, and then each layer's heads and MLP ratio as indexes in their lists.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from archfront.common.errors import InputError, excerpt
from archfront.network.blocks import op
from archfront.network.layers import Classifier, Module
from archfront.network.layout import Genes, Layout
from archfront.spaces.literals import read_literal, required
from archfront.spaces.space import Space, SurrogateSize

WIDTHS, DEPTHS, HEADS, MLP_RATIOS = (192, 216, 240), (12, 13, 14), (3, 4), (3.5, 4.0)
HEAD_SIZE, MAX_PATCH, MIN_PATCHES_PER_SIDE = 64, 16, 8
VALID_WIDTHS = range(8, 1025)
WIDTH, DEPTH, FIRST_LAYER = 0, 1, 2


@dataclass(frozen=True)
class Vit(Space):
    """Vision transformers that vary in width, depth, and each layer's heads and MLP ratio."""

    name = "vit"
    shape_genes = (WIDTH,)
    graph_caveat = "graph scores are unvalidated in vit: none has been set against trained transformers' accuracy"

    classes: int = 1000
    resolution: int = 224
    widths: tuple[float, ...] = WIDTHS
    head_size: int = HEAD_SIZE
    """The channels of one attention head. Every width is scaled in proportion to it."""

    def __post_init__(self) -> None:
        if invalid := [width for width in self.widths if width not in VALID_WIDTHS]:
            raise InputError(f"a width of vit is a number of channels, from 8 to 1024, not {invalid[0]:g}")

    @property
    def choices(self) -> list[Sequence[int]]:
        return [list(map(int, self.widths)), DEPTHS, *[range(len(HEADS)), range(len(MLP_RATIOS))] * max(DEPTHS)]

    def canonical(self, genes: Genes) -> Genes:
        is_used = np.arange(genes.shape[1]) < FIRST_LAYER + 2 * genes[:, [DEPTH]]
        return genes * is_used

    def surrogate(self, size: SurrogateSize) -> Space:
        """Return the space with narrower heads, at 32 px, since a graph's nodes are channels and not tokens."""
        return replace(self, head_size=size.channels, resolution=32)

    def parse(self, text: str) -> list[int]:
        fields = read_literal(text)
        width, depth = required(fields, "embed_dim"), required(fields, "depth")
        if type(width) is not int or width not in VALID_WIDTHS:
            raise InputError(f"embed_dim is {excerpt(width)}, not a whole number from 8 to 1024")
        if type(depth) is not int or depth not in DEPTHS:
            raise InputError(f"depth is {excerpt(depth)}, not one of {list(DEPTHS)}")
        heads = _choice_indexes(fields, "num_heads", HEADS, depth)
        ratios = _choice_indexes(fields, "mlp_ratio", MLP_RATIOS, depth)
        layers = zip(heads, ratios, strict=True)
        return [width, depth, *(gene for layer in layers for gene in layer), *[0, 0] * (max(DEPTHS) - depth)]

    def spell(self, genes: Sequence[int]) -> str:
        layers = genes[FIRST_LAYER : FIRST_LAYER + 2 * genes[DEPTH]]
        fields = {
            "embed_dim": genes[WIDTH],
            "depth": genes[DEPTH],
            "num_heads": [HEADS[index] for index in layers[::2]],
            "mlp_ratio": [MLP_RATIOS[index] for index in layers[1::2]],
        }
        return json.dumps(fields, separators=(",", ":"))

    def wire(self, *shape_values: int) -> Layout:
        from archfront.spaces.vit import parts

        width = max(1, shape_values[0] * self.head_size // HEAD_SIZE)
        patch = min(MAX_PATCH, self.resolution // MIN_PATCHES_PER_SIDE)
        attentions = [parts.attention_op(width, heads, self.head_size) for heads in HEADS]
        mlps = [parts.mlp_op(width, ratio) for ratio in MLP_RATIOS]
        net = Layout(self.resolution)
        x = net.add(op("patches", Module(parts.Patches, width, patch, (self.resolution // patch) ** 2)), net.image)
        for layer in range(max(DEPTHS)):
            is_deep_enough = DEPTH, [depth for depth in DEPTHS if depth > layer]
            for gene, options in enumerate([attentions, mlps], start=FIRST_LAYER + 2 * layer):
                x = net.sum(x, net.choose(gene, options, x, only_if=is_deep_enough))
        x = net.add(op("output"), x)
        head = Module(parts.ClassToken), Module(parts.layer_norm, width), Classifier(self.classes)
        net.add(op("head", *head, in_graph=False), x)
        return net


def _choice_indexes(fields: dict[str, Any], name: str, allowed: Sequence[float], depth: int) -> list[int]:
    """Return the index in `allowed` of each layer's value of a field. A single number applies to every layer."""
    given = required(fields, name)
    values = given if isinstance(given, list) else [given] * depth
    if len(values) != depth:
        raise InputError(f"{name} must have an entry for each of the {depth} layers, not {len(values)}")
    if invalid := [value for value in values if value not in allowed]:
        raise InputError(f"{name} has {excerpt(invalid[0])}, not one of {list(allowed)}")
    return [allowed.index(value) for value in values]
