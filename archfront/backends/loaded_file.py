"""A network's file, to be scored as a torch module is."""

import numpy as np
import torch
from torch import nn

from archfront.backends.backend import Forward


class LoadedFile(nn.Module):
    def __init__(self, forward: Forward) -> None:
        super().__init__()
        self.run = forward

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        logits = [self.run(image[None]) for image in images.cpu().contiguous().numpy()]
        return torch.from_numpy(np.concatenate(logits)).to(images.device)
