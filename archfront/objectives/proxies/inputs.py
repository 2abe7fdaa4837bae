"""Compute the proxies: build each network, and give all of them the same batch. Importing this module loads torch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from archfront.datasets.images import Data
from archfront.network.layout import Genes
from archfront.network.module import Network
from archfront.network.reproducibility import preserving_random_state, repeatable
from archfront.network.shapes import Shape
from archfront.objectives.objective import Values
from archfront.objectives.proxies import az_nas, scores
from archfront.spaces.space import Space
from archfront.training.batches import batches_in_order, scoring_transform
from archfront.training.distributed import device

SCORES: dict[str, Callable[..., dict[str, float]]] = {
    **dict.fromkeys(("grad_norm", "snip", "fisher"), scores.saliencies),
    "naswot": scores.naswot,
    "jacob_cov": scores.jacob_cov,
    "grasp": scores.grasp,
    "zico": scores.zico,
    "synflow": scores.synflow,
    "swap": scores.swap,
    "az_expressivity": az_nas.az_scores,
    "az_progressivity": az_nas.az_scores,
    "az_trainability": az_nas.az_scores,
}
BATCH_SIZES = 64, 16
"""The batch sizes for small and for large images."""
SWAP_BATCH_SIZES = 16, 32
"""SWAP's batch sizes. Its authors' 16 images allow 65,536 patterns, and a network for large images shows them all."""


@dataclass
class ProxyScorer:
    """Computes and caches the proxies of one space's architectures, on training images or else on noise."""

    space: Space
    data: Data | None
    seed: int
    batches: dict[tuple[Shape, int], tuple[torch.Tensor, torch.Tensor]] = field(default_factory=dict)
    cache: dict[tuple[str, bytes], float] = field(default_factory=dict)
    """Scores by name and genes. One backward pass gives several scores, and all of them are kept."""

    def values(self, name: str, genes: Genes) -> Values:
        """Return one zero-cost proxy's score for each architecture."""
        for row in genes:
            if (name, row.tobytes()) not in self.cache:
                sizes = SWAP_BATCH_SIZES if name == "swap" else BATCH_SIZES
                # Fused attention has no second derivative.
                with repeatable(self.seed), sdpa_kernel(SDPBackend.MATH):
                    found = SCORES[name](*self.network_and_batch(row, sizes))
                self.cache |= {(score, row.tobytes()): value for score, value in found.items()}
        return np.array([self.cache[name, row.tobytes()] for row in genes])

    def network_and_batch(self, genes: Genes, sizes: tuple[int, int]) -> tuple[Network, torch.Tensor, torch.Tensor]:
        """Return a freshly initialised network, and the batch of inputs on which it is scored."""
        network = self.space.module(genes, self.seed).to(device()).train()
        shape = network.input_shape
        for_small, for_large = sizes
        return network, *self._batch(shape, for_small if shape.height <= scores.SMALL_IMAGE else for_large)

    def _batch(self, shape: Shape, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        if (shape, count) not in self.batches:
            # Drawing a batch must not change what the first network's score draws.
            with preserving_random_state():
                self.batches[shape, count] = self._draw(shape, count)
        pixels, labels = self.batches[shape, count]
        return pixels.to(device()), labels.to(device())

    def _draw(self, shape: Shape, count: int) -> tuple[torch.Tensor, torch.Tensor]:
        if self.data:
            transform = scoring_transform(self.data.preprocessing(shape.height).for_input(*shape))
            return next(batches_in_order(self.data.calibration.sample(count, self.seed), transform, count))
        generator = torch.Generator().manual_seed(self.seed)
        noise = torch.randn(count, *shape, generator=generator)
        return noise, torch.randint(self.space.classes, (count,), generator=generator)


def proxy_values(name: str, space: Space, data: Data | None, seed: int) -> Callable[[Genes], Values]:
    """Return the function from genes to the values of the proxy `name`."""
    return partial(_scorer(space, data, seed).values, "naswot" if name == "relu_logdet" else name)


def network_and_batch(
    space: Space, data: Data | None, seed: int, genes: Genes
) -> tuple[Network, torch.Tensor, torch.Tensor]:
    """Return the inputs of a built-in proxy: a network in training mode, images and labels."""
    return _scorer(space, data, seed).network_and_batch(genes, BATCH_SIZES)


# One for a space, and one for its surrogate.
_scorer = lru_cache(maxsize=2)(ProxyScorer)
