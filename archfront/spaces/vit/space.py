"""The choices of AutoFormer's tiny space (Chen et al., 2021), in DeiT's network.

The genes are the width, the depth, and then each layer's heads and MLP ratio as places in their lists.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from archfront.common.deferred import deferred
from archfront.common.errors import InputError, excerpt
from archfront.network.layers import Act, Classifier, Module, Op, op
from archfront.network.layout import Genes, Layout
from archfront.spaces.literals import read_literal, required
from archfront.spaces.space import Space, Surrogate

if TYPE_CHECKING:
    from archfront.spaces.vit import parts
else:
    parts = deferred("archfront.spaces.vit.parts")

WIDTHS, DEPTHS, HEADS, MLP_RATIOS = (192, 216, 240), (12, 13, 14), (3, 4), (3.5, 4.0)
HEAD_SIZE, LARGEST_PATCH, FEWEST_PATCHES_ACROSS = 64, 16, 8
ANY_WIDTH = range(8, 1025)
WIDTH, DEPTH, FIRST_LAYER = 0, 1, 2


@dataclass(frozen=True)
class Vit(Space):
    name = "vit"
    shape_genes = (WIDTH,)
    graph_caveat = "graph scores are unvalidated in vit: none has been set against trained transformers' accuracy"

    classes: int = 1000
    resolution: int = 224
    widths: tuple[float, ...] = WIDTHS
    head_size: int = HEAD_SIZE
    """Every width is scaled with it."""

    def __post_init__(self) -> None:
        if odd := [width for width in self.widths if width not in ANY_WIDTH]:
            raise InputError(f"a width of vit is a number of channels, from 8 to 1024, not {odd[0]:g}")

    @property
    def choices(self) -> list[Sequence[int]]:
        return [list(map(int, self.widths)), DEPTHS, *[range(len(HEADS)), range(len(MLP_RATIOS))] * max(DEPTHS)]

    def canonical(self, genes: Genes) -> Genes:
        is_used = np.arange(genes.shape[1]) < FIRST_LAYER + 2 * genes[:, [DEPTH]]
        return genes * is_used

    def surrogate(self, size: Surrogate) -> Space:
        """A node is a channel, whatever the number of tokens."""
        return replace(self, head_size=size.channels, resolution=32)

    def parse(self, text: str) -> list[int]:
        fields = read_literal(text)
        width, depth = required(fields, "embed_dim"), required(fields, "depth")
        if type(width) is not int or width not in ANY_WIDTH:
            raise InputError(f"embed_dim is {excerpt(width)}, not a whole number from 8 to 1024")
        if type(depth) is not int or depth not in DEPTHS:
            raise InputError(f"depth is {excerpt(depth)}, not one of {list(DEPTHS)}")
        layers = zip(
            _places(fields, "num_heads", HEADS, depth), _places(fields, "mlp_ratio", MLP_RATIOS, depth), strict=True
        )
        return [width, depth, *(gene for layer in layers for gene in layer), *[0, 0] * (max(DEPTHS) - depth)]

    def spell(self, genes: Sequence[int]) -> str:
        layers = genes[FIRST_LAYER : FIRST_LAYER + 2 * genes[DEPTH]]
        fields = {
            "embed_dim": genes[WIDTH],
            "depth": genes[DEPTH],
            "num_heads": [HEADS[place] for place in layers[::2]],
            "mlp_ratio": [MLP_RATIOS[place] for place in layers[1::2]],
        }
        return json.dumps(fields, separators=(",", ":"))

    def wire(self, *shape_values: int) -> Layout:
        width = max(1, shape_values[0] * self.head_size // HEAD_SIZE)
        patch = min(LARGEST_PATCH, self.resolution // FEWEST_PATCHES_ACROSS)
        attentions = [_attention(width, heads, self.head_size) for heads in HEADS]
        mlps = [_mlp(width, ratio) for ratio in MLP_RATIOS]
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


def _attention(width: int, heads: int, head_size: int) -> Op:
    inner = heads * head_size
    stages = (
        (Module(parts.layer_norm, width), Module(parts.linear, width, 3 * inner)),
        (Module(parts.Attention, heads, head_size),),
        (Module(parts.linear, inner, width),),
    )
    return Op(f"attention_{heads}", stages)


def _mlp(width: int, ratio: float) -> Op:
    inner = int(width * ratio)
    widening = Module(parts.layer_norm, width), Module(parts.linear, width, inner), Act("gelu")
    return Op(f"mlp_{ratio:g}", (widening, (Module(parts.linear, inner, width),)))


def _places(fields: dict[str, Any], name: str, allowed: Sequence[float], depth: int) -> list[int]:
    """One number stands for every layer's."""
    values = given if isinstance(given := required(fields, name), list) else [given] * depth
    if len(values) != depth:
        raise InputError(f"{name} must have an entry for each of the {depth} layers, not {len(values)}")
    if odd := [value for value in values if value not in allowed]:
        raise InputError(f"{name} has {excerpt(odd[0])}, not one of {list(allowed)}")
    return [allowed.index(value) for value in values]
