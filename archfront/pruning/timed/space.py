"""The space of a search with a time budget."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from archfront.network.shapes import Shape
from archfront.pruning.architecture import PrunedArch, unpruned_arch
from archfront.pruning.guide import SearchGuide
from archfront.pruning.space import Pretrained

ADAPTED = "adapted:"
SMALLER_SCALE, SIDE_STEP, LEAST_SMALLER_SIDE = 0.8, 32, 64


@dataclass(frozen=True)
class Adapted(Pretrained):
    """The networks that can be pruned from one timm model, once that is fine-tuned at the largest resolution."""

    weight_source = "timm-adapted"
    needs_time = True
    strategy = "archfront.pruning.timed.strategy:TimedSearch"

    @property
    def name(self) -> str:  # type: ignore[override]
        return ADAPTED + self.models[0]

    @property
    def profiled_as(self) -> tuple[str, ...]:
        (model,) = self.models
        return self.name, f"timm:{model}", *(["pretrained"] if model in self.default_models else [])

    @cached_property
    def unpruned(self) -> PrunedArch:
        """The architecture that is adapted."""
        return unpruned_arch(self.models[0], self.images[-1])

    def search_guide(self) -> SearchGuide:
        """Return a guide whose only baseline is the adapted model, and that also tries it at the other sizes."""
        guide = super().search_guide()
        first_generation = np.concatenate([guide.baselines[:-1], guide.first_generation])
        return guide._replace(baselines=self.encode([self.unpruned]), first_generation=first_generation)


def one_size_smaller(image: Shape) -> Shape:
    """Return an input shape at least a fifth smaller each way, in steps of a model's stride. A short side stays."""
    sides = (
        max(min(side, LEAST_SMALLER_SIDE), SIDE_STEP * int(side * SMALLER_SCALE / SIDE_STEP)) for side in image[1:]
    )
    return Shape(image.channels, *sides)
