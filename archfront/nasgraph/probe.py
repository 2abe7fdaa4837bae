"""Probe one stage with forward passes: the inner loop of NASGraph's Algorithm 1."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from archfront.nasgraph.stages import holds_convolution, probed_layers
from archfront.spaces.layers import Shape, Stage, shapes_through
from archfront.spaces.network import build_layers

# Probes run together until their largest tensor has this many elements.
BATCH_ELEMENTS = 2**24


@torch.no_grad()
def probe(stage: Stage, shape: Shape, generator: torch.Generator, draws: int = 1) -> NDArray[np.bool_]:
    """[draws, input channels, output channels]: whether ones in the input give a positive sum in the output.

    Each draw has Gaussian weights of its own.
    """
    stage = probed_layers(stage)
    with torch.random.fork_rng(devices=[]):
        module = build_layers(stage, shape).eval()
    if holds_convolution(stage):
        module.append(nn.ReLU())
    batch = max(1, BATCH_ELEMENTS // max(inner.elements for inner in shapes_through(stage, shape)))
    masks = torch.eye(shape.channels)[:, :, None, None].split(batch)
    edges = []
    for _ in range(draws):
        for weight in module.parameters():
            weight.normal_(generator=generator)
        sums = [module(mask.repeat(1, 1, shape.height, shape.width)).sum(dim=(2, 3)) for mask in masks]
        edges.append(torch.cat(sums) > 0)
    return torch.stack(edges).numpy()
