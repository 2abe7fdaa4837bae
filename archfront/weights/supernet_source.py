"""The source of weights for OFA's subnets."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from archfront.common.errors import InputError
from archfront.common.executors import Executor
from archfront.network.layout import Genes
from archfront.network.module import Network
from archfront.training.checkpoints import load_weights, save_weights
from archfront.training.recipes import Recipe
from archfront.training.trainer import Training
from archfront.weights.held_out import HeldOutScores
from archfront.weights.ofa_checkpoint import is_timm, load_supernet, supernet_origin
from archfront.weights.source import NETWORKS_PER_PASS, NO_WEIGHTS, SearchAccuracy, WeightSource


@dataclass(eq=False)
class SupernetWeights(WeightSource):
    """Weights inherited from the supernet. On new classes, a search trains the supernet between its iterations."""

    def __post_init__(self) -> None:
        adapted = self.adapted_in and _latest_weights_file(self.adapted_in)
        widths = self.space.searched_axes()["width"]
        if self.wanted is not None:
            wanted_widths = tuple(self.space.axis_values(self.wanted)["width"].tolist())
            # A search adapts the supernets of its own widths only.
            if not adapted or not set(wanted_widths) <= set(widths):
                adapted, widths = None, wanted_widths
        self.supernet = load_supernet(NO_WEIGHTS if adapted else self.weights, set(widths), self.data)
        # A supernet that starts from timm's model has only one trained subnet, even on ImageNet.
        self.needs_training = is_timm(self.weights) and not adapted
        if adapted:
            load_weights(adapted, self.supernet)
            self.origin = f"{supernet_origin(self.weights)} and was trained during the search"
            self.is_pretrained = self.has_fitted_classifier = True
        elif self.weights != NO_WEIGHTS:
            self.origin = supernet_origin(self.weights)
            self.is_pretrained, self.has_fitted_classifier = True, self.data.is_imagenet

    @property
    def needs_no_training(self) -> bool:
        return super().needs_no_training and not self.needs_training

    def network(self, genes: Genes) -> Network:
        return self.supernet.inherit(genes)

    def search_accuracy(self, epochs: int | None, folder: Path | None) -> SearchAccuracy:
        method = f"{self.held_out_description}, with weights inherited from {supernet_origin(self.weights)}"
        scores = HeldOutScores(self.space, self.data, self._inherited, recalibrates=True)
        accuracy = SearchAccuracy(scores.top1, NETWORKS_PER_PASS, f"{method}.", recalls=scores.recalls)
        if self.has_fitted_classifier and not (self.needs_training and epochs != 0):
            return accuracy
        recipe = self.recipe(epochs)
        if folder is None:
            raise InputError("top1 needs a trained supernet here: use `archfront search` or `archfront evaluate`")
        method += ", trained on the data during the search."
        return accuracy._replace(method=method, adapt=partial(self._adapt, recipe, folder, scores))

    def _inherited(self, genes: Genes) -> list[Network]:
        return list(map(self.network, genes))

    def _adapt(
        self, recipe: Recipe, folder: Path, scores: HeldOutScores, archive: Genes, iteration: int, executor: Executor
    ) -> None:
        """Train the supernet for one iteration, from the stored weights of the one before, as a resumed run would."""
        scores.known.clear()
        if iteration:
            load_weights(_weights_file(folder, iteration - 1), self.supernet)
        checkpoint = folder.absolute() / "checkpoints" / f"supernet-{iteration}.pt"
        training = Training(
            self.data,
            self.data.search_split[0],
            max(self.space.searched_axes()["resolution"]),
            recipe,
            seed=self.data.seed + iteration,
            checkpoint=checkpoint,
            label=f"Supernet, iteration {iteration + 1}",
        )
        (self.supernet,) = executor(partial(self.supernet.adapt, self.space, archive), [training])
        save_weights(_weights_file(folder, iteration), self.supernet)
        checkpoint.unlink()
        _weights_file(folder, iteration - 2).unlink(missing_ok=True)


def _weights_file(folder: Path, iteration: int) -> Path:
    return folder / "weights" / f"supernet-{iteration}.safetensors"


def _latest_weights_file(folder: Path) -> Path | None:
    return max(folder.glob("weights/supernet-*"), key=lambda path: (len(path.name), path.name), default=None)
