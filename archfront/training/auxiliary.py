"""DARTS's auxiliary head, which exists only while a network trains."""

from torch import Tensor, nn

from archfront.network.layout import Layout
from archfront.network.module import Network
from archfront.network.reproducibility import seeded_torch
from archfront.network.shapes import Shape


class WithAuxiliaryHead(nn.Module):
    """A network and its auxiliary head. It returns the logits of both."""

    def __init__(self, network: Network, features: Shape, classes: int) -> None:
        super().__init__()
        self.network = network
        self.head = nn.Sequential(
            nn.ReLU(),
            # The published window fits only the 7×7 features of 224 px images.
            nn.AvgPool2d(5, 2) if features.height == 7 else nn.AdaptiveAvgPool2d(2),
            nn.Conv2d(features.channels, 128, 1, bias=False),
            nn.BatchNorm2d(128),
            nn.ReLU(),
            nn.Conv2d(128, 768, 2, bias=False),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(768, classes),
        )

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        logits, features = self.network.logits_and_features(images)
        return logits, self.head(features)


def add_auxiliary_head(network: Network, layout: Layout, seed: int) -> nn.Module:
    """Wrap a network with an auxiliary head if its layout has one. The wrapper shares the network's parameters."""
    if layout.auxiliary is None:
        return network
    with seeded_torch(seed):
        return WithAuxiliaryHead(network, layout.steps[layout.auxiliary].shape, layout.steps[-1].shape.channels)
