"""Give networks weights, and measure them on test images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from archfront.common.errors import InputError
from archfront.common.executors import Executor
from archfront.datasets.images import Data
from archfront.spaces.layout import Genes
from archfront.spaces.network import Network
from archfront.spaces.ofa import WIDTH, Ofa
from archfront.spaces.space import Space
from archfront.store.records import Trained
from archfront.store.run import Run, digest
from archfront.training.accuracy import Accuracy, accuracies, score_by_size
from archfront.training.auxiliary import for_training
from archfront.training.batches import scoring_transform
from archfront.training.checkpoints import load_weights, save_weights
from archfront.training.ranks import rank
from archfront.training.recipes import NO_WEIGHTS, Recipe, default_recipe
from archfront.training.trainer import Training
from archfront.weights.ofa_checkpoint import load_supernet, weights_origin
from archfront.weights.ofa_source import TOGETHER, supernet_file
from archfront.weights.supernet import Supernet


@dataclass(frozen=True)
class Start:
    """The weights that networks begin with."""

    supernet: Supernet | None
    origin: str
    has_learned: bool
    knows_classes: bool

    def network(self, space: Space, genes: Genes, seed: int) -> Network:
        return self.supernet.inherit(genes) if self.supernet else space.module(genes, seed)

    def recipe(self, epochs: int | None, adapted: bool = False) -> Recipe:
        """Weights that were made for these classes need no training, unless epochs are asked for."""
        recipe = default_recipe(self.has_learned, 0 if self.knows_classes and not (epochs or adapted) else epochs)
        self.check(recipe)
        return recipe

    def check(self, recipe: Recipe) -> None:
        if not recipe.epochs and not self.knows_classes:
            raise InputError(
                "with --epochs 0 the classifier would keep its random weights, and top1 would mean nothing"
            )


def find_start(
    space: Space, widths: Sequence[float], data: Data, weights: str | None, adapted: Path | None = None
) -> Start:
    """`adapted` is the file of a supernet that a search trained on this data."""
    if not isinstance(space, Ofa):
        if weights not in (None, NO_WEIGHTS):
            raise InputError(f"--weights takes OFA's supernet, and networks of {space.name} are trained from scratch")
        return Start(None, "random weights", has_learned=False, knows_classes=False)
    supernet = load_supernet(NO_WEIGHTS if adapted else weights, set(widths), data)
    if adapted:
        load_weights(adapted, supernet)
        return Start(supernet, f"{weights_origin(weights)} and was trained during the search", True, True)
    has_learned = weights != NO_WEIGHTS
    origin = weights_origin(weights) if has_learned else "random weights"
    return Start(supernet, origin, has_learned, knows_classes=has_learned and data.is_imagenet)


def check_start(space: Space, data: Data, weights: str | None, epochs: int | None) -> None:
    """Fail now, and not after the search, if its winners cannot be measured."""
    _ = data.train
    find_start(space, getattr(space, "widths", ()), data, weights).recipe(epochs)


def start_in_run(run: Run, space: Space, genes: Genes, data: Data, weights: str | None) -> Start:
    files = sorted(supernet_file(run.folder, 0).parent.glob("supernet-*"), key=lambda path: (len(path.name), path.name))
    if files and weights == run.settings.weights and data.name == run.settings.data:
        return find_start(space, getattr(space, "widths", ()), data, weights, adapted=files[-1])
    return find_start(space, widths_of(space, genes), data, weights)


def widths_of(space: Space, genes: Genes) -> list[float]:
    return (genes[:, WIDTH] / 10).tolist() if isinstance(space, Ofa) else []


@dataclass(frozen=True)
class Finishing:
    """Train networks, recalibrate their batch norm on training images, and score them on the test images."""

    space: Space
    data: Data
    recipe: Recipe
    origin: str
    checkpoints: Path | None = None

    def __call__(
        self, networks: list[Network], genes: Genes, executor: Executor = map
    ) -> tuple[list[Network], list[Accuracy]]:
        training_images = self.data.train
        if self.recipe.epochs:
            networks = list(executor(self._train, list(zip(networks, genes, strict=True))))
        sizes = [self.space.input_size(row) for row in genes]
        return networks, score_by_size(networks, sizes, self.data, self.data.test, training_images)

    @property
    def description(self) -> str:
        if not self.recipe.epochs:
            return f"inherited from {self.origin}, with batch norm recalibrated"
        epochs = f"{self.recipe.epochs} epoch{'s' * (self.recipe.epochs > 1)}"
        return f"trained for {epochs} on {Path(self.data.name).name}, from {self.origin}"

    def checkpoint(self, genes: Genes) -> Path | None:
        """Named for all that decides the training, so that no other training resumes from it."""
        identity = repr(
            (genes.tolist(), self.recipe, self.origin, self.data.name, self.data.classes, len(self.data.train))
        )
        return self.checkpoints and self.checkpoints / f"{digest(identity)}.pt"

    def _train(self, job: tuple[Network, Genes]) -> Network:
        network, genes = job
        label = f"Network {digest(self.space.spell(genes.tolist()))[:8]}"
        size, seed = self.space.input_size(genes), self.data.seed
        training = Training(self.data, self.data.train, size, self.recipe, seed, self.checkpoint(genes), label)
        training.run(for_training(network, self.space.layout(genes), seed))
        return network


def measure_architectures(
    space: Space, genes: Genes, data: Data, weights: str | None, epochs: int | None, executor: Executor
) -> tuple[list[Accuracy], str]:
    """Their accuracies, and where their weights came from. Nothing is stored."""
    _ = data.train
    start = find_start(space, widths_of(space, genes), data, weights)
    finishing = Finishing(space, data, start.recipe(epochs), start.origin)
    distinct, places = np.unique(genes, axis=0, return_inverse=True)
    scores: list[Accuracy] = []
    for part in np.split(distinct, range(TOGETHER, len(distinct), TOGETHER)):
        scores += finishing([start.network(space, row, data.seed) for row in part], part, executor)[1]
    return [scores[place] for place in places], finishing.description


def measure_in_run(
    run: Run,
    space: Space,
    archs: Sequence[str],
    data: Data,
    weights: str | None,
    epochs: int | None,
    executor: Executor,
) -> None:
    if not archs:
        return
    _ = data.train
    space = replace(space, classes=len(data.classes))
    genes = np.array([space.parse(arch) for arch in archs])
    start = start_in_run(run, space, genes, data, weights)
    recipe = start.recipe(0 if start.knows_classes and data.is_imagenet else epochs, adapted=not data.is_imagenet)
    finishing = Finishing(space, data, recipe, start.origin, run.folder / "checkpoints")
    networks = [start.network(space, row, data.seed) for row in genes]
    store_trained(run, finishing, genes, *finishing(networks, genes, executor))


def store_trained(
    run: Run, finishing: Finishing, genes: Genes, networks: list[Network], scores: list[Accuracy]
) -> None:
    if rank():
        return
    data = finishing.data
    for row, network, score in zip(genes, networks, scores, strict=True):
        arch = finishing.space.spell(row.tolist())
        save_weights(run.weights_file(arch), network, arch=arch)
        run.results.trained[arch] = Trained(
            origin=finishing.description,
            data=data.name,
            classes=data.classes,
            preprocessing=data.preprocessing(network.input_shape.height),
            images=len(data.test),
            **score._asdict(),
        )
        run.save()
        if checkpoint := finishing.checkpoint(row):
            checkpoint.unlink(missing_ok=True)


def score_again(run: Run, networks: dict[str, Network], data: Data) -> None:
    """Networks that have weights are scored as they are, so they need no training images."""
    trained = run.results.trained
    for arch in networks:
        require_same_classes(trained[arch], data)
    for steps in {trained[arch].preprocessing for arch in networks}:
        archs = [arch for arch in networks if trained[arch].preprocessing == steps]
        scores = accuracies([networks[arch] for arch in archs], data.test, scoring_transform(steps))
        for arch, score in zip(archs, scores, strict=True):
            trained[arch] = trained[arch].model_copy(
                update={"data": data.name, "images": len(data.test), **score._asdict()}
            )
    run.save()


def require_same_classes(trained: Trained, data: Data) -> None:
    if trained.classes != data.classes:
        raise InputError(
            f"the run's weights are for the classes of {trained.data}, and {data.name} has others. "
            "To replace those weights, say what to start from with --weights"
        )
