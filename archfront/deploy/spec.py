"""The request that every backend takes: one architecture, its weights, and the precision to write them in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.common.precision import Precision
from archfront.deploy.graph import Graph, Pixels, graph_of
from archfront.deploy.int8.operators import nominally_quantised
from archfront.deploy.random_tensors import random_tensors
from archfront.network.blocks import Block
from archfront.network.layout import Genes, Layout, Step

if TYPE_CHECKING:
    from archfront.network.module import Network

NOISE_BATCHES = 2


class Labels(NamedTuple):
    """What a file for an app holds beside the network: its classes' names, and how to read its input and output."""

    names: Sequence[str]
    mean: Sequence[float]
    std: Sequence[float]
    """Like the mean, of pixels from 0 to 1."""
    temperature: float


@dataclass(frozen=True, eq=False)
class NetworkSpec:
    """One architecture with its weights, to be written at a precision.

    A backend reads it as a `graph`, or as a torch `module()` for a vendor's converter. Only the module, int8
    calibration and custom layers import torch.
    """

    layout: Layout
    genes: Genes
    tensors: Mapping[str, NDArray]
    """The weights, by their names in the torch module's state dictionary."""
    precision: Precision = "float32"
    images: Pixels | None = None
    """The int8 calibration images, in random order. An int8 file made without them is good only for timing."""
    batch: int = 1
    labels: Labels | None = None
    """Given where a trained network is exported."""

    def at(self, precision: Precision, images: Pixels | None = None) -> "NetworkSpec":
        """Return the same network at another precision, with the images to calibrate int8 on."""
        return replace(self, precision=precision, images=images)

    @property
    def input_shape(self) -> tuple[int, ...]:
        """The shape of one input: an image, or for a single block possibly tokens or a vector."""
        return self.layout.steps[0].shape.sizes

    @property
    def batch_shape(self) -> tuple[int, ...]:
        """The input's shape, NCHW."""
        return self.batch, *self.input_shape

    def module(self) -> "Network":
        """Build a new torch module with these weights, in float32 and evaluation mode."""
        import torch

        from archfront.network.module import build_network

        module = build_network(self.layout, self.genes, seed=0)
        module.load_state_dict({name: torch.tensor(tensor) for name, tensor in self.tensors.items()})
        return module

    def float_graph(self) -> Graph:
        """The network's operator graph, before any quantisation."""
        return graph_of(self.layout, self.genes, self.tensors)

    @cached_property
    def graph(self) -> Graph:
        """The operators at `precision`. They stay in float if the layout has custom torch layers.

        It is quantised only once, for all the runtimes that compute it as it is written.
        """
        if self.precision != "int8" or self.layout.has_custom_layers:
            return self.float_graph()
        if self.images is None:
            return nominally_quantised(self.float_graph())
        from archfront.deploy.int8.calibration import calibrated

        return calibrated(self.float_graph(), self.images)

    def calibration_batches(self, limit: int) -> Pixels:
        """Return up to `limit` batches for a vendor's own quantiser: the images, or else noise."""
        if self.images is None:
            return np.random.default_rng(0).standard_normal((NOISE_BATCHES, *self.batch_shape), dtype=np.float32)
        return self.images[:limit, None]


def untrained(layout: Layout, genes: Genes | None = None, seed: int = 0) -> NetworkSpec:
    """Return an architecture with random weights. A layout without choices needs no genes."""
    genes = np.zeros(1, dtype=np.int64) if genes is None else genes
    return NetworkSpec(layout, genes, random_tensors(layout, genes, seed))


def spec_of(module: "Network") -> NetworkSpec:
    """Return a torch module's architecture and weights."""
    tensors = {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in module.state_dict().items()}
    return NetworkSpec(module.layout, module.genes, tensors)


def single_block(block: Block) -> NetworkSpec:
    """Return a network of just one block, with random weights."""
    layout = Layout(block.input.height)
    layout.steps[Layout.image] = Step("image", (), block.input)
    layout.add(block.op, Layout.image)
    return untrained(layout)
