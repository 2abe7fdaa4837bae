"""Give each proxy its network and its batch, the same for every architecture."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial

import numpy as np
import torch

from archfront.common.repeatable import repeatable
from archfront.datasets.images import Data
from archfront.objectives.objective import Values
from archfront.objectives.proxies import scores as proxy_scores
from archfront.spaces.layout import Genes
from archfront.spaces.space import Space
from archfront.training.ranks import device

SCORES: dict[str, Callable[..., dict[str, float]]] = {
    **dict.fromkeys(("grad_norm", "snip", "fisher"), proxy_scores.saliencies),
    "naswot": proxy_scores.naswot,
    "jacob_cov": proxy_scores.jacob_cov,
    "grasp": proxy_scores.grasp,
    "zico": proxy_scores.zico,
    "synflow": proxy_scores.synflow,
}


@dataclass
class Prober:
    space: Space
    data: Data | None
    seed: int
    batches: dict[int, tuple[torch.Tensor, torch.Tensor]] = field(default_factory=dict)
    known: dict[tuple[str, bytes], float] = field(default_factory=dict)
    """Some scores come from one backward pass, so each remembers the others."""

    def values(self, name: str, genes: Genes) -> Values:
        for row in genes:
            if (name, row.tobytes()) not in self.known:
                network = self.space.module(row, self.seed).to(device()).train()
                with repeatable(self.seed):
                    scores = SCORES[name](network, *self._batch(self.space.input_size(row)))
                self.known |= {(score, row.tobytes()): value for score, value in scores.items()}
        return np.array([self.known[name, row.tobytes()] for row in genes])

    def _batch(self, size: int) -> tuple[torch.Tensor, torch.Tensor]:
        if size not in self.batches:
            count = 64 if size <= 64 else 16
            if self.data:
                # Importing timm and torchvision takes each worker seconds.
                from archfront.training.batches import in_order, scoring_transform

                images = (self.data.training or self.data.test).sample(count, self.seed)
                self.batches[size] = next(in_order(images, scoring_transform(self.data.preprocessing(size)), count))
            else:
                generator = torch.Generator().manual_seed(self.seed)
                noise = torch.randn(count, 3, size, size, generator=generator)
                self.batches[size] = noise, torch.randint(self.space.classes, (count,), generator=generator)
        pixels, labels = self.batches[size]
        return pixels.to(device()), labels.to(device())


def proxy_values(name: str, space: Space, data: Data | None, seed: int) -> Callable[[Genes], Values]:
    return partial(_prober(space, data, seed).values, "naswot" if name == "relu_logdet" else name)


_prober = lru_cache(maxsize=1)(Prober)
