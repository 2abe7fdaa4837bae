"""Give each proxy its network and its batch, the same for every architecture."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np
import torch

from archfront.common.repeatable import repeatable
from archfront.datasets.images import Data
from archfront.objectives.objective import Values
from archfront.objectives.proxies import scores
from archfront.spaces.layers import Shape
from archfront.spaces.layout import Genes
from archfront.spaces.space import Space
from archfront.training import batches
from archfront.training.ranks import device

SCORES: dict[str, Callable[..., dict[str, float]]] = {
    **dict.fromkeys(("grad_norm", "snip", "fisher"), scores.saliencies),
    "naswot": scores.naswot,
    "jacob_cov": scores.jacob_cov,
    "grasp": scores.grasp,
    "zico": scores.zico,
    "synflow": scores.synflow,
}


@dataclass
class Prober:
    space: Space
    data: Data | None
    seed: int
    batches: dict[Shape, tuple[torch.Tensor, torch.Tensor]] = field(default_factory=dict)
    known: dict[tuple[str, bytes], float] = field(default_factory=dict)
    """Some scores come from one backward pass, so each remembers the others."""

    def values(self, name: str, genes: Genes) -> Values:
        for row in genes:
            if (name, row.tobytes()) not in self.known:
                network = self.space.module(row, self.seed).to(device()).train()
                with repeatable(self.seed):
                    found = SCORES[name](network, *self._batch(network.input_shape))
                self.known |= {(score, row.tobytes()): value for score, value in found.items()}
        return np.array([self.known[name, row.tobytes()] for row in genes])

    def _batch(self, shape: Shape) -> tuple[torch.Tensor, torch.Tensor]:
        if shape not in self.batches:
            count = 64 if shape.height <= 64 else 16
            if self.data:
                images = self.data.train.sample(count, self.seed)
                transform = batches.scoring_transform(self.data.preprocessing(shape.height).for_input(*shape))
                self.batches[shape] = next(batches.in_order(images, transform, count))
            else:
                generator = torch.Generator().manual_seed(self.seed)
                noise = torch.randn(count, *shape, generator=generator)
                self.batches[shape] = noise, torch.randint(self.space.classes, (count,), generator=generator)
        pixels, labels = self.batches[shape]
        return pixels.to(device()), labels.to(device())


def proxy_values(name: str, space: Space, data: Data | None, seed: int) -> Callable[[Genes], Values]:
    return partial(_prober(space, data, seed).values, "naswot" if name == "relu_logdet" else name)


_prober = lru_cache(maxsize=1)(Prober)
