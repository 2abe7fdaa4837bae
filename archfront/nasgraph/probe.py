"""Probe one stage with forward passes: the inner loop of NASGraph's Algorithm 1."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from archfront.nasgraph.module_probe import probe_modules
from archfront.nasgraph.stages import holds_convolution, probed_layers
from archfront.network.blocks import Stage, has_custom_layer, shapes_through
from archfront.network.module import build_layers
from archfront.network.shapes import Shape

# Probes run together until their largest tensor has this many elements.
BATCH_ELEMENTS = 2**24


def seeded(seed: int) -> torch.Generator:
    """Return a torch random generator with this seed."""
    return torch.Generator().manual_seed(seed)


def probe(
    stage: Stage, shape: Shape, generator: torch.Generator, threshold: float, draws: int = 1
) -> NDArray[np.bool_]:
    """Return the stage's adjacency for each draw of Gaussian weights, [draws, input channels, output channels].

    An input channel is set to ones, and has an edge to each output channel whose sum then exceeds `threshold`.
    """
    stage = probed_layers(stage)
    if has_custom_layer(stage):
        return probe_modules(stage, shape, generator, threshold, draws, is_rectified=holds_convolution(stage))
    with torch.random.fork_rng(devices=[]):
        module = build_layers(stage, shape).eval()
    if holds_convolution(stage):
        module.append(nn.ReLU())
    largest = max(inner.elements for inner in shapes_through(stage, shape))
    return np.stack([probe_module(module, shape, generator, threshold, largest) for _ in range(draws)])


@torch.no_grad()
def probe_module(
    module: nn.Module, shape: Shape, generator: torch.Generator, threshold: float, largest: int
) -> NDArray[np.bool_]:
    """Return the adjacency [input channels, output channels] of a module without biases, for one draw of weights.

    `largest` is the number of elements in its largest tensor for one image, which limits the batch size.
    """
    for weight in module.parameters():
        weight.normal_(generator=generator)
    masks = torch.eye(shape.channels)[:, :, None, None].split(max(1, BATCH_ELEMENTS // largest))
    sums = [module(mask.repeat(1, 1, shape.height, shape.width)).sum(dim=(2, 3)) for mask in masks]
    return (torch.cat(sums) > threshold).numpy()
