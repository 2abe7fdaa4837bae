"""Probe a stage that holds a user's torch module, attention among them.

Such a stage may give an output for no input, so an edge is a rise over what it gives for a background. That is zero,
as in NASGraph, unless the stage attends: where all tokens are alike, queries and keys change nothing. There the
background is Gaussian tokens, and a channel is raised by another amount in each token.
"""

from collections.abc import Iterator
from functools import cache
from math import gcd

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.sparse import block_array, csr_array
from scipy.sparse.csgraph import connected_components
from torch import Tensor, nn

from archfront.network.custom.making import own_generator, unfused
from archfront.network.layers import Module, Stage, shapes_through
from archfront.network.module import build_layers
from archfront.network.shapes import Shape

NORMS = (nn.modules.batchnorm._NormBase, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm)
BATCH_ELEMENTS = 2**22
# A smaller change than this share of the output is rounding.
ROUNDING = 1e-5


def probe_modules(
    stage: Stage, shape: Shape, generator: torch.Generator, threshold: float, draws: int, *, is_rectified: bool
) -> NDArray[np.bool_]:
    """[draws, input channels, output channels]"""
    module, edges = _plain(stage, shape), []
    is_rectified = is_rectified and not attends(stage, shape)
    for _ in range(draws):
        for name, weight in module.named_parameters():
            weight.zero_() if name.endswith("bias") else weight.normal_(generator=generator)
        changes = _changes(module, stage, shape, generator)
        edges.append(torch.cat([(each.relu() if is_rectified else each).sum(dim=2) for each in changes]) > threshold)
    return torch.stack(edges).numpy()


@cache
def separate_groups(stage: Stage, shape: Shape) -> int:
    """How many groups of channels it keeps apart, as heads are. Positive weights let no rectifier hide one."""
    module, generator = _plain(stage, shape), torch.Generator().manual_seed(0)
    for name, weight in module.named_parameters():
        weight.fill_(0 if name.endswith("bias") else 1 / (weight[0].numel() if weight.ndim > 1 else 1))
    joined = csr_array(torch.cat([each.any(dim=2) for each in _changes(module, stage, shape, generator)]).numpy())
    groups = connected_components(block_array([[None, joined], [joined.T, None]]))[0]
    return groups if gcd(*joined.shape) % groups == 0 else 1


def attends(stage: Stage, shape: Shape) -> bool:
    layers = zip(stage, shapes_through(stage, shape), strict=False)
    return any(isinstance(layer, Module) and layer.traced(entering).attends for layer, entering in layers)


def _plain(stage: Stage, shape: Shape) -> nn.Module:
    with own_generator():
        module = build_layers(stage, shape).eval().requires_grad_(False)
    for name, part in reversed(list(module.named_modules())):
        if isinstance(part, NORMS):
            module.set_submodule(name, nn.Identity())
    return module


def _changes(module: nn.Module, stage: Stage, shape: Shape, generator: torch.Generator) -> Iterator[Tensor]:
    """[input channels, output channels, places], some input channels at a time."""
    shapes, places = shapes_through(stage, shape), shape.height * shape.width
    background, rise = torch.zeros(1, shape.channels, places), torch.ones(places)
    if attends(stage, shape):
        background.normal_(generator=generator)
        rise.uniform_(0, 2, generator=generator)

    def forward(x: Tensor) -> Tensor:
        with unfused():
            output = module(x.movedim(1, shape.channel_axis).reshape(-1, *shape.sizes).contiguous())
        return output.movedim(shapes[-1].channel_axis, 1).reshape(len(x), shapes[-1].channels, -1)

    before = forward(background.clone())
    largest = max(shape.elements, *(layer.held(entering) for layer, entering in zip(stage, shapes, strict=False)))
    for masks in torch.eye(shape.channels)[:, :, None].split(max(1, BATCH_ELEMENTS // largest)):
        change = forward(background + masks * rise) - before
        yield change * (change.abs() > ROUNDING * before.abs().max())
