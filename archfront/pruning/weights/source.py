"""Networks inside timm models, with those models' weights."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from archfront.common.executors import Executor
from archfront.common.files import digest
from archfront.common.messages import log, progress
from archfront.datasets.images import Data, Preprocessing
from archfront.network.layout import Genes
from archfront.network.module import Network
from archfront.pruning.cuts import Cut
from archfront.pruning.space import Pretrained
from archfront.pruning.weights.assembly import as_module
from archfront.pruning.weights.bench import Bench
from archfront.pruning.weights.checkpoints import load_fitted, save_fitted
from archfront.pruning.weights.finishing import CutFinisher, Fitted
from archfront.pruning.weights.photos import VIEW_CHANGES
from archfront.pruning.weights.threads import in_threads, release_freed_memory
from archfront.training.finishing import Finished
from archfront.training.recipes import Recipe, default_recipe
from archfront.weights.source import SearchAccuracy, WeightSource, WholeModel
from archfront.weights.timm_models import load_models, weights_origin

JOB_SIZE = 36
SETTLING_IMAGES = 32

# A search and its winners have a source each. They share the decoded images for as long as the data is in use.
_benches: WeakKeyDictionary[Data, tuple[object, Bench]] = WeakKeyDictionary()
_finishers: WeakKeyDictionary[Data, CutFinisher] = WeakKeyDictionary()


@dataclass(eq=False)
class TimmWeights(WeightSource):
    space: Pretrained

    has_learned = knows_classes = True

    def __post_init__(self) -> None:
        self.origin = weights_origin(self.weights)
        _ = self._bench

    def recipe(self, epochs: int | None) -> Recipe:
        return default_recipe(pretrained=True, epochs=epochs)

    @property
    def is_ready(self) -> bool:
        return False

    def network(self, genes: Genes) -> Network:
        (fitted,) = in_threads(self._finisher.frozen, [self.space.cut(genes)])
        return self._module(fitted)

    def fitting(self, epochs: int) -> str:
        return f"fit each to {len(self.data.train):,} training images"

    def preprocessing(self, genes: Genes) -> Preprocessing:
        return self._bench.steps(self.space.cut(genes))

    def search_accuracy(self, epochs: int | None, folder: Path | None) -> SearchAccuracy:
        learned, scored = self._bench.searched
        scoring = f"on {scored} validation images" if scored else f"by leave-one-out on {learned} training images"
        method = (
            f"Top-1 of the repaired network with a ridge head, {scoring}, before any fine-tuning. It is smoothed: "
            "an estimate from how far the right class leads, which reads low where classes have few images."
        )
        return SearchAccuracy(self._search_top1, JOB_SIZE, method)

    def finished(
        self, genes: Genes, epochs: int | None, executor: Executor = map, checkpoints: Path | None = None
    ) -> Iterator[Finished]:
        chosen = self._versions(genes, epochs, checkpoints, "Finishing the winners", both=False)
        for row, fitted, score in zip(genes, chosen, self._finisher.test(chosen, self.data.test), strict=True):
            file = self._checkpoint(checkpoints, fitted.cut, epochs, both=False)
            steps, tuned_for = self.preprocessing(row), self._finisher.epochs(fitted)
            yield Finished(self._module(fitted), score, self._description(fitted), file, steps, tuned_for)

    def whole_models(self, genes: Genes, epochs: int | None, checkpoints: Path | None = None) -> list[WholeModel]:
        every = self._versions(genes, epochs, checkpoints, "Finishing the whole models", both=True)
        scores = self._finisher.test(every, self.data.test)
        return [
            WholeModel(
                fitted.cut.model,
                fitted.cut.text,
                fitted.cut.resolution,
                bool(fitted.updates),
                score,
                partial(self._module, fitted),
                self._bench.steps(fitted.cut),
            )
            for fitted, score in zip(every, scores, strict=True)
        ]

    @property
    def _bench(self) -> Bench:
        identity = self.space.models, self.weights, self.space.images[-1]
        if self.data not in _benches or _benches[self.data][0] != identity:
            models = load_models(self.space.models, self.weights)
            _benches[self.data] = identity, Bench(models, self.data, self.space.images[-1])
        return _benches[self.data][1]

    @property
    def _finisher(self) -> CutFinisher:
        if self.data not in _finishers or _finishers[self.data].bench is not self._bench:
            _ = self._bench.fit
            # A change must pass on the model's features, and then on the pixels.
            if unknown := VIEW_CHANGES.difference(self.data.keeps_class):
                self.data.settle(harmed := self._bench.harmful(unknown), harmed)
            changes = frozenset(self.data.allowed(*sorted(VIEW_CHANGES)))
            _finishers[self.data] = CutFinisher(self._bench, changes, self.data.seed)
        return _finishers[self.data]

    def _search_top1(self, genes: Genes) -> NDArray[np.float64]:
        return np.array(self._bench.search_top1([self.space.cut(row) for row in genes]))

    def _versions(
        self, genes: Genes, epochs: int | None, checkpoints: Path | None, label: str, *, both: bool
    ) -> list[Fitted]:
        log.info("%s (%d).", label, len(genes))
        self._bench.forget_activations()
        release_freed_memory()
        versions, finisher, cuts = [], self._finisher, list(map(self.space.cut, genes))
        files = {cut: self._checkpoint(checkpoints, cut, epochs, both=both) for cut in cuts}
        if done := sum(bool(file and file.exists()) for file in files.values()):
            log.info("%d of them were finished before.", done)

        def finish(cut: Cut) -> list[Fitted]:
            if (file := files[cut]) and file.exists():
                return load_fitted(file, cut, self._bench.cutter(cut).chain(cut))
            fitted = finisher.versions(cut, epochs, both=both)
            if file:
                save_fitted(file, fitted)
            return fitted

        release_freed_memory()
        with progress(label, len(genes)) as advance:
            for each in in_threads(finish, cuts):
                versions += each
                release_freed_memory()
                advance(1)
        return versions

    def _checkpoint(self, folder: Path | None, cut: Cut, epochs: int | None, *, both: bool) -> Path | None:
        """Named for all that decides the fitting, so that no other takes it up."""
        images = self.data.search_fingerprint, sorted(self._finisher.changes)
        return folder and folder / f"cut-{digest(json.dumps([cut.text, epochs, both, self.weights, images]))}.pt"

    def _module(self, fitted: Fitted) -> Network:
        cut, photos = fitted.cut, self._bench.photos
        images = photos.batch(range(min(len(photos), SETTLING_IMAGES)), self._bench.steps(cut))
        return as_module(cut, fitted.chain, fitted.head, images)

    def _description(self, fitted: Fitted) -> str:
        how = "fine-tuned" if fitted.updates else "given a head"
        return f"{how} on {Path(self.data.name).name}, from {self.origin}"
