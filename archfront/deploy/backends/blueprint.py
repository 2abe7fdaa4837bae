"""A network as its wiring and its tensors, which is all that a runtime needs. Only `module` needs torch."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.common.deferred import deferred
from archfront.deploy.backends.random_tensors import random_tensors
from archfront.network import module as network
from archfront.network.layers import Block
from archfront.network.layout import Genes, Layout, Step

torch = deferred("torch")


class Blueprint(NamedTuple):
    layout: Layout
    genes: Genes
    tensors: Mapping[str, NDArray]
    """By their names in the torch module's state dictionary."""

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Of one image. A lone block may take tokens or a vector instead."""
        return self.layout.steps[0].shape.sizes

    def module(self) -> "network.Network":
        module = network.build_network(self.layout, self.genes, seed=0)
        module.load_state_dict({name: torch.tensor(tensor) for name, tensor in self.tensors.items()})
        return module


def untrained(layout: Layout, genes: Genes | None = None, seed: int = 0) -> Blueprint:
    """A layout that leaves nothing to choose needs no genes."""
    genes = np.zeros(1, dtype=np.int64) if genes is None else genes
    return Blueprint(layout, genes, random_tensors(layout, genes, seed))


def blueprint_of(module: "network.Network") -> Blueprint:
    tensors = {name: tensor.detach().cpu().contiguous().numpy() for name, tensor in module.state_dict().items()}
    return Blueprint(module.layout, module.genes, tensors)


def lone_block(block: Block) -> Blueprint:
    layout = Layout(block.input.height)
    layout.steps[Layout.image] = Step("image", (), block.input)
    layout.add(block.op, Layout.image)
    return untrained(layout)
