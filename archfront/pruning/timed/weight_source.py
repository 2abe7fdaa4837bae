"""The source of weights for the networks of a search with a time budget."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import starmap
from pathlib import Path

from archfront.common.executors import Executor
from archfront.network.layout import Genes
from archfront.problem.options import Round
from archfront.pruning.fitting import FittedNetwork, score_fitted
from archfront.pruning.resources import release_freed_memory
from archfront.pruning.session import PruningSession
from archfront.pruning.timed.adaptation import Adaptation
from archfront.pruning.timed.examples import BATCH_SIZE
from archfront.pruning.timed.space import Adapted
from archfront.pruning.weight_source import TimmWeights
from archfront.store.run import StoredRun
from archfront.training.accuracy import Accuracy
from archfront.training.finishing import Finished
from archfront.weights.source import ScoredBaseline, SearchAccuracy


@dataclass(eq=False)
class AdaptedWeights(TimmWeights):
    """Weights that are pruned from a run's adapted model and distilled from it. On other images, they are timm's."""

    space: Adapted

    def search_accuracy(self, epochs: int | None, folder: Path | None) -> SearchAccuracy:
        self.adapted_in = folder
        accuracy = super().search_accuracy(epochs, folder)
        adapted = " It is pruned from a model that was adapted to the other training images."
        return accuracy._replace(method=accuracy.method + adapted) if folder else accuracy

    def finished(
        self, genes: Genes, epochs: int | None, executor: Executor = map, checkpoints: Path | None = None
    ) -> Iterator[Finished]:
        if not self.adapted_in or epochs is not None:
            yield from super().finished(genes, epochs, executor, checkpoints)
            return
        rounds = len(self._rounds)
        for fitted, accuracy in self._scored(genes):
            how = "fine-tuned" if fitted.arch == self.space.unpruned else "distilled"
            passes = fitted.updates * BATCH_SIZE / len(self._adaptation.examples)
            yield self._as_finished(fitted, accuracy, how)._replace(epochs=max(1, round(passes)), rounds=rounds)

    def score_baselines(
        self, genes: Genes, epochs: int | None, checkpoints: Path | None = None
    ) -> list[ScoredBaseline]:
        return list(starmap(self._as_baseline, self._scored(genes)))

    @property
    def _adaptation(self) -> Adaptation:
        assert self.adapted_in
        return Adaptation.of(self.space, self.data, self.weights, self.adapted_in)

    @property
    def _rounds(self) -> tuple[Round, ...]:
        assert self.adapted_in
        return StoredRun(self.adapted_in).config.work

    def _load_session(self) -> PruningSession:
        if not self.adapted_in:
            return super()._load_session()
        adaptation = self._adaptation
        return adaptation.adopt() if adaptation.is_trained(adaptation.arch, 0) else adaptation.session

    def _scored(self, genes: Genes) -> list[tuple[FittedNetwork, Accuracy]]:
        archs, known = list(map(self.space.decode, genes)), dict(self._adaptation.scored)
        new = [arch for arch in archs if arch not in known]
        adaptation, rounds, networks = self._adaptation, self._rounds, []
        for arch in new:
            adaptation.catch_up(arch, rounds)
            networks.append(adaptation.finished(adaptation.trained(arch, len(rounds) - 1)))
            release_freed_memory()
        adaptation.session.clear_batches()
        accuracies = score_fitted(self._load_session(), networks, self.data.test)
        known.update(zip(new, zip(networks, accuracies, strict=True), strict=True))
        adaptation.scored = {arch: scored for arch, scored in known.items() if arch == adaptation.arch}
        return [known[arch] for arch in archs]
