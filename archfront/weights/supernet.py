"""The `ofa` package's supernet: its weights, its subnets, and its training on a distribution of them."""

from collections.abc import Iterable
from typing import Self

import numpy as np
import torch
from ofa.imagenet_classification.elastic_nn.networks import OFAMobileNetV3
from torch import Tensor, nn

from archfront.network.layout import Genes
from archfront.network.module import Network
from archfront.network.reproducibility import seeded_torch
from archfront.spaces.ofa import DEPTHS, EXPANSIONS, KERNELS, Ofa, subnet
from archfront.spaces.space import Space
from archfront.training.trainer import Training

# The share of genes drawn from the whole space, so that choices which the archive lacks still get trained.
EXPLORATION = 0.1


class Supernet(nn.Module):
    """An OFA supernet for each width multiplier. `forward` runs the subnet that was activated last."""

    def __init__(self, widths: Iterable[float], classes: int, seed: int = 0) -> None:
        super().__init__()
        self.space = Ofa(classes)
        self.nets = nn.ModuleDict({_name(width): elastic_network(width, classes, seed) for width in sorted(widths)})
        self.width, self.resolution = min(widths), 224

    def elastic(self, width: float) -> OFAMobileNetV3:
        """Return the `ofa` package's supernet of one width."""
        return self.nets[_name(width)]

    def activate(self, genes: Genes) -> OFAMobileNetV3:
        """Make a subnet the active one, and return the supernet that holds it."""
        chosen = subnet(genes)
        self.width, self.resolution = chosen.w, chosen.r
        self.elastic(chosen.w).set_active_subnet(chosen.ks, chosen.e, chosen.d)
        return self.elastic(chosen.w)

    def forward(self, images: Tensor) -> Tensor:
        if images.shape[-1] != self.resolution:
            images = nn.functional.interpolate(images, self.resolution, mode="bilinear", antialias=True)
        return self.elastic(self.width)(images)

    def extract(self, genes: Genes) -> nn.Module:
        """Return a subnet as the `ofa` package builds it, with inherited weights."""
        with torch.random.fork_rng(devices=[]):
            return self.activate(genes).get_active_subnet().eval()

    def inherit(self, genes: Genes) -> Network:
        """Return a subnet as a `Network` with inherited weights. Its batch norm is stale until it is recalibrated."""
        network = self.space.module(genes)
        copy_weights(self.extract(genes), network)
        return network

    def adapt(self, space: Space, archive: Genes, training: Training) -> Self:
        """Train one subnet at each step, with each gene drawn by its frequency in `archive`, as NAT does.

        It trains in place, and returns itself so that a worker can send the result back.
        """

        def activate_random_subnet(rng: np.random.Generator) -> None:
            count = archive.shape[1]
            genes = archive[rng.integers(len(archive), size=count), np.arange(count)]
            genes = np.where(rng.random(count) < EXPLORATION, space.sample(1, rng)[0], genes)
            self.activate(space.canonical(genes[None])[0])

        training.run(self, before_step=activate_random_subnet)
        self.zero_grad()
        return self


def elastic_network(width: float, classes: int, seed: int = 0) -> OFAMobileNetV3:
    """Create the `ofa` package's supernet of one width, with random weights."""
    with seeded_torch(seed):
        choices = {"ks_list": list(KERNELS), "expand_ratio_list": list(EXPANSIONS), "depth_list": list(DEPTHS)}
        network = OFAMobileNetV3(classes, dropout_rate=0, width_mult=width, **choices).eval()
    # Residual layers start as the identity, so that a subnet learns as quickly as a shallow network.
    for block in network.blocks[1:]:
        if block.shortcut is not None:
            nn.init.zeros_(block.conv.point_linear.bn.bn.weight)
    return network


def copy_weights(source: nn.Module, target: nn.Module) -> None:
    """Copy weights between a `Network` and `ofa`'s subnet, whose tensors match in order but not in name."""
    target.load_state_dict(dict(zip(target.state_dict(), source.state_dict().values(), strict=True)))


def _name(width: float) -> str:
    return f"w{round(10 * width)}"
