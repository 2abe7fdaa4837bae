"""From starting weights to a network that can be shipped, with its accuracy on the test images."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from archfront.common.errors import DivergedError
from archfront.common.executors import Executor
from archfront.common.files import digest
from archfront.datasets.images import SPLIT_RULE, Data, Preprocessing
from archfront.network.layout import Genes
from archfront.network.module import Network
from archfront.spaces.space import Space
from archfront.training.accuracy import Accuracy, score_by_size
from archfront.training.auxiliary import for_training
from archfront.training.batches import allowed_changes
from archfront.training.distillation import Teacher
from archfront.training.recipes import Recipe
from archfront.training.trainer import Training


class Finished(NamedTuple):
    network: Network
    accuracy: Accuracy
    origin: str
    checkpoint: Path | None = None
    """Of no more use once the weights are stored."""
    preprocessing: Preprocessing | None = None
    """Where it is not the data's usual one."""
    epochs: int = 0


@dataclass(frozen=True)
class Finishing:
    """Train networks, recalibrate their batch norm on other images, and score them on the test images."""

    space: Space
    data: Data
    recipe: Recipe
    origin: str
    checkpoints: Path | None = None
    teacher: Teacher | None = None

    def __call__(self, networks: list[Network], genes: Genes, executor: Executor = map) -> list[Finished]:
        """All of them, or the error of the first that diverged."""
        finished = []
        for attempt in self.attempts(networks, genes, executor):
            if isinstance(attempt, DivergedError):
                raise attempt
            finished.append(attempt)
        return finished

    def attempts(self, networks: list[Network], genes: Genes, executor: Executor) -> Iterator[Finished | DivergedError]:
        """Yield each network when it is scored. One that diverges has its error in its place."""
        if not self.recipe.epochs:
            yield from self._scored(networks, genes)
            return
        # Settled here, so that workers need not each find out.
        allowed_changes(self.data, self.recipe)
        for trained, row in zip(executor(self._train, list(zip(networks, genes, strict=True))), genes, strict=True):
            yield from [trained] if isinstance(trained, DivergedError) else self._scored([trained], row[None])

    def _scored(self, networks: list[Network], genes: Genes) -> list[Finished | DivergedError]:
        sizes = [self.space.input_size(row) for row in genes]
        scores = score_by_size(networks, sizes, self.data, self.data.test, self.data.calibration)
        return list(map(self._finished, networks, scores, genes))

    @property
    def description(self) -> str:
        if not self.recipe.epochs:
            return f"inherited from {self.origin}, with batch norm recalibrated"
        epochs = f"{self.recipe.epochs} epochs" if self.recipe.epochs > 1 else "1 epoch"
        taught = f" with {self.teacher.name} as teacher" if self.teacher else ""
        return f"trained for {epochs} on {Path(self.data.name).name}{taught}, from {self.origin}"

    def checkpoint(self, genes: Genes) -> Path | None:
        """Named for all that decides the training, so that no other resumes from it. The spelling must not change."""
        if not self.recipe.epochs:
            return None
        images = f"{self.data.name!r}, {self.data.classes}, {len(self.data.train)}"
        if self.data.split_rule == SPLIT_RULE:
            images = f"{self.data.search_fingerprint}, {sorted(allowed_changes(self.data, self.recipe))}"
        teacher = f", {self.teacher.name!r}" if self.teacher else ""
        identity = f"({genes.tolist()}, {self.recipe.key}, {self.origin!r}, {images}{teacher})"
        return self.checkpoints and self.checkpoints / f"{digest(identity)}.pt"

    def _label(self, genes: Genes) -> str:
        return f"Network {digest(self.space.spell(genes.tolist()))[:8]}"

    def _train(self, job: tuple[Network, Genes]) -> Network | DivergedError:
        network, genes = job
        size, seed, checkpoint = self.space.input_size(genes), self.data.seed, self.checkpoint(genes)
        label = self._label(genes)
        training = Training(self.data, self.data.train, size, self.recipe, seed, checkpoint, label, self.teacher)
        try:
            training.run(for_training(network, self.space.layout(genes), seed))
        except DivergedError as error:
            return error.with_traceback(None)
        return network

    def _finished(self, network: Network, score: Accuracy, genes: Genes) -> Finished | DivergedError:
        if not score.is_finite:
            return DivergedError(f"{self._label(genes)} diverged: its logits are not finite; lower the learning rate")
        return Finished(network, score, self.description, self.checkpoint(genes), epochs=self.recipe.epochs)
