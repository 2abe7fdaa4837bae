"""A network with its normalisation before it and a softmax after it, for converters that make files for apps."""

import torch
from torch import Tensor, nn

from archfront.deploy.spec import Labels


class AppClassifier(nn.Module):
    """Takes NCHW images from 0 to 1, and returns their probabilities."""

    def __init__(self, network: nn.Module, labels: Labels) -> None:
        super().__init__()
        self.network, self.temperature = network, labels.temperature
        self.mean, self.std = (torch.tensor(values).float().view(1, -1, 1, 1) for values in (labels.mean, labels.std))

    def forward(self, images: Tensor) -> Tensor:
        logits = self.network((images - self.mean) / self.std)
        return (logits / self.temperature).softmax(dim=1)
