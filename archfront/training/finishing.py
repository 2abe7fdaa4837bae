"""Turn initial weights into a final network: train it, recalibrate its batch norm and score it on the test images."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from torch import nn

from archfront.common.errors import DivergedError
from archfront.common.executors import Executor
from archfront.common.files import digest
from archfront.datasets.images import Data, Preprocessing
from archfront.migrations.checkpoints import old_checkpoint
from archfront.network.layout import Genes
from archfront.network.module import Network
from archfront.spaces.space import Space
from archfront.training.accuracy import Accuracy, score_at_own_sizes
from archfront.training.auxiliary import add_auxiliary_head
from archfront.training.batches import Transform, allowed_changes
from archfront.training.calibration import Calibration, fit_calibration
from archfront.training.classifier import expose_to_strangers, require_recalls
from archfront.training.distillation import Teacher
from archfront.training.recipes import Recipe
from archfront.training.trainer import Training, loss_weights


class Finished(NamedTuple):
    """A network with its final weights and its accuracy on the test images."""

    network: Network
    accuracy: Accuracy
    origin: str
    """A sentence for people on where the weights came from."""
    calibration: Calibration
    checkpoint: Path | None = None
    """The training checkpoint, which can be deleted once the weights are stored."""
    preprocessing: Preprocessing | None = None
    """The preprocessing that the network expects, or None for the data's default."""
    epochs: int = 0
    rounds: int = 0
    """How many rounds of a time budget trained it."""


@dataclass(frozen=True)
class Finishing:
    """Train networks, recalibrate their batch norm on other images, and score them on the test images."""

    space: Space
    data: Data
    recipe: Recipe
    origin: str
    """A phrase that names the initial weights."""
    checkpoints: Path | None = None
    """The folder for training checkpoints."""
    teacher: Teacher | None = None

    def __call__(self, networks: list[Network], genes: Genes, executor: Executor = map) -> list[Finished]:
        """Finish all the networks, or raise the error of the first that diverged."""
        finished = []
        for attempt in self.attempts(networks, genes, executor):
            if isinstance(attempt, DivergedError):
                raise attempt
            finished.append(attempt)
        return finished

    def attempts(self, networks: list[Network], genes: Genes, executor: Executor) -> Iterator[Finished | DivergedError]:
        """Yield each network as soon as it is scored, or its error if it diverged."""
        if not self.recipe.epochs:
            yield from self._scored(networks, genes, None)
            return
        # This caches the probe of augmentations in the data, so that workers do not each repeat it.
        allowed_changes(self.data, self.recipe)
        jobs = [(network, row, self.checkpoint(network, row)) for network, row in zip(networks, genes, strict=True)]
        for trained, (_, row, checkpoint) in zip(executor(self._train, jobs), jobs, strict=True):
            if isinstance(trained, DivergedError):
                yield trained
            else:
                yield from self._scored([trained], row[None], checkpoint)

    def _scored(
        self, networks: list[Network], genes: Genes, checkpoint: Path | None
    ) -> Iterator[Finished | DivergedError]:
        sizes = [self.space.input_size(row) for row in genes]
        data, lifted = self.data, {}

        def adjust(network: nn.Module, transform: Transform) -> None:
            if data.min_recall:
                lifted[network] = tuple(require_recalls(network, data, transform).tolist())
            if data.training and not data.is_imagenet:
                expose_to_strangers(network, data, transform)

        scores = score_at_own_sizes(networks, sizes, data, data.test, data.calibration, adjust)
        weights = loss_weights(data, data.train) if data.has_uneven_classes else None
        offsets = () if weights is None else tuple(np.log(weights).tolist())
        for network, score, row in zip(networks, scores, genes, strict=True):
            if score.is_finite:
                calibration = fit_calibration(score, data.test.labels, offsets)
                if network in lifted:
                    # The rule has already scaled the logits.
                    calibration = Calibration(calibration.threshold, offsets=lifted[network])
                yield Finished(network, score, self.description, calibration, checkpoint, epochs=self.recipe.epochs)
            else:
                yield DivergedError(f"{self._label(row)} diverged: its logits are not finite; lower the learning rate")

    @property
    def description(self) -> str:
        """A sentence for people on how the final weights were made."""
        if not self.recipe.epochs:
            return f"inherited from {self.origin}, with batch norm recalibrated"
        epochs = f"{self.recipe.epochs} epochs" if self.recipe.epochs > 1 else "1 epoch"
        with_teacher = f" with {self.teacher.name} as teacher" if self.teacher else ""
        return f"trained for {epochs} on {Path(self.data.name).name}{with_teacher}, from {self.origin}"

    def checkpoint(self, network: Network, genes: Genes) -> Path | None:
        """Return the checkpoint's path for training a network from the weights that it has now.

        The name is a digest of all that decides the training, so no other training resumes from it.
        """
        if not self.checkpoints:
            return None
        recipe, teacher = self.recipe.model_dump(), self.teacher.name if self.teacher else None
        weights = hashlib.sha256()
        for tensor in network.state_dict().values():
            weights.update(tensor.cpu().numpy().tobytes())
        images = self.data.search_fingerprint, sorted(allowed_changes(self.data, self.recipe))
        name = digest(json.dumps([genes.tolist(), weights.hexdigest(), recipe, images, teacher], sort_keys=True))
        old = old_checkpoint(self.checkpoints, genes.tolist(), recipe, self.origin, self.data, teacher)
        return old or self.checkpoints / f"{name}.pt"

    def _label(self, genes: Genes) -> str:
        return f"Network {digest(self.space.spell(genes.tolist()))[:8]}"

    def _train(self, job: tuple[Network, Genes, Path | None]) -> Network | DivergedError:
        network, genes, checkpoint = job
        size, seed, label = self.space.input_size(genes), self.data.seed, self._label(genes)
        # A decision rule needs images that the network has not learnt.
        images = self.data.search_split[0] if self.data.min_recall else self.data.train
        training = Training(self.data, images, size, self.recipe, seed, checkpoint, label, self.teacher)
        try:
            training.run(add_auxiliary_head(network, self.space.layout(genes), seed))
        except DivergedError as error:
            return error.with_traceback(None)
        return network
