"""Probe a stage that contains a user's torch module, such as attention.

Such a stage may give an output for a zero input, so an edge is an increase over its output for a background input. The
background is zero, as in NASGraph, unless the stage has attention, where queries and keys change nothing if all tokens
are equal. There the background is Gaussian, and a channel is raised by a different amount in each token.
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

from archfront.network.blocks import Stage, shapes_through
from archfront.network.custom.instantiate import unfused
from archfront.network.layers import Module
from archfront.network.module import build_layers
from archfront.network.reproducibility import seeded_torch
from archfront.network.shapes import Shape

NORMS = (nn.modules.batchnorm._NormBase, nn.GroupNorm, nn.LayerNorm, nn.RMSNorm)
BATCH_ELEMENTS = 2**22
# A change below this fraction of the largest output is rounding error.
ROUNDING_TOLERANCE = 1e-5


def probe_modules(
    stage: Stage, shape: Shape, generator: torch.Generator, threshold: float, draws: int, *, is_rectified: bool
) -> NDArray[np.bool_]:
    """Return the stage's adjacency for each draw of Gaussian weights, [draws, input channels, output channels]."""
    module, edges = _without_norms(stage, shape), []
    is_rectified = is_rectified and not attends(stage, shape)
    for _ in range(draws):
        for name, weight in module.named_parameters():
            if name.endswith("bias"):
                weight.zero_()
            else:
                weight.normal_(generator=generator)
        changes = _output_changes(module, stage, shape, generator)
        edges.append(
            torch.cat([(change.relu() if is_rectified else change).sum(dim=2) for change in changes]) > threshold
        )
    return torch.stack(edges).numpy()


@cache
def separate_groups(stage: Stage, shape: Shape) -> int:
    """Return the number of independent groups of channels in the stage, such as attention heads.

    All weights are made positive, so that no ReLU hides a connection.
    """
    module, generator = _without_norms(stage, shape), torch.Generator().manual_seed(0)
    for name, weight in module.named_parameters():
        weight.fill_(0 if name.endswith("bias") else 1 / (weight[0].numel() if weight.ndim > 1 else 1))
    adjacency = csr_array(
        torch.cat([change.any(dim=2) for change in _output_changes(module, stage, shape, generator)]).numpy()
    )
    groups = connected_components(block_array([[None, adjacency], [adjacency.T, None]]))[0]
    return groups if gcd(*adjacency.shape) % groups == 0 else 1


def attends(stage: Stage, shape: Shape) -> bool:
    """Return whether any module of the stage has attention."""
    layers = zip(stage, shapes_through(stage, shape), strict=False)
    return any(isinstance(layer, Module) and layer.traced(input_shape).attends for layer, input_shape in layers)


def _without_norms(stage: Stage, shape: Shape) -> nn.Module:
    with seeded_torch():
        module = build_layers(stage, shape).eval().requires_grad_(False)
    for name, part in reversed(list(module.named_modules())):
        if isinstance(part, NORMS):
            module.set_submodule(name, nn.Identity())
    return module


def _output_changes(module: nn.Module, stage: Stage, shape: Shape, generator: torch.Generator) -> Iterator[Tensor]:
    """Yield the outputs' change when one input channel is raised, in chunks of [inputs, outputs, positions]."""
    shapes, positions = shapes_through(stage, shape), shape.height * shape.width
    background, rise = torch.zeros(1, shape.channels, positions), torch.ones(positions)
    if attends(stage, shape):
        background.normal_(generator=generator)
        rise.uniform_(0, 2, generator=generator)

    def forward(x: Tensor) -> Tensor:
        with unfused():
            output = module(x.movedim(1, shape.channel_axis).reshape(-1, *shape.sizes).contiguous())
        return output.movedim(shapes[-1].channel_axis, 1).reshape(len(x), shapes[-1].channels, -1)

    before = forward(background.clone())
    largest = max(
        shape.elements, *(layer.peak_elements(input_shape) for layer, input_shape in zip(stage, shapes, strict=False))
    )
    for masks in torch.eye(shape.channels)[:, :, None].split(max(1, BATCH_ELEMENTS // largest)):
        change = forward(background + masks * rise) - before
        yield change * (change.abs() > ROUNDING_TOLERANCE * before.abs().max())
