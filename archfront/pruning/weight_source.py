"""The source of weights for pruned timm models on the user's own classes."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from archfront.common.executors import Executor
from archfront.common.files import digest
from archfront.common.messages import log, notice, progress
from archfront.common.sizes import ImageSize
from archfront.datasets.images import Data, Preprocessing
from archfront.network.layout import Genes
from archfront.network.module import Network
from archfront.network.shapes import Shape
from archfront.pruning.architecture import PrunedArch, unpruned_arch
from archfront.pruning.conversion import to_module
from archfront.pruning.fitting import FittedNetwork, NetworkFitter, load_fitted, save_fitted, score_fitted
from archfront.pruning.resources import release_freed_memory, thread_map
from archfront.pruning.scoring import SearchScores
from archfront.pruning.session import PruningSession
from archfront.pruning.space import Pretrained
from archfront.pruning.timm_checkpoints import load_models, weights_origin
from archfront.spaces.space import Space
from archfront.training.accuracy import Accuracy
from archfront.training.calibration import Calibration
from archfront.training.finishing import Finished
from archfront.training.recipes import Recipe, default_recipe
from archfront.weights.source import ScoredBaseline, SearchAccuracy, WeightSource

JOB_SIZE = 36
BATCH_NORM_IMAGES = 32
LARGE_SIDE, LEAST_GAIN = 320, 2


@dataclass
class _SharedState:
    """The session and the fitter that the sources of a search, its winners and its baselines share.

    The `Data` owns it, so the decoded images stay in memory just as long as the data is in use.
    """

    key: object = None
    session: PruningSession | None = None
    fitter: NetworkFitter | None = None


@dataclass(eq=False)
class TimmWeights(WeightSource):
    """Weights that are pruned from timm's, repaired, given a ridge head and, for winners, fine-tuned."""

    space: Pretrained

    is_pretrained = has_fitted_classifier = True

    def __post_init__(self) -> None:
        self.origin = weights_origin(self.weights)
        self._load_session()

    @classmethod
    def rewarded_resolutions(cls, space: Space, data: Data, weights: str | None) -> tuple[ImageSize, ...] | None:
        """Add `LARGE_SIDE` if the largest model scores clearly better there than at the largest usual resolution."""
        assert isinstance(space, Pretrained)
        usual = space.images[-1]
        if data.image_size <= usual.height:
            return None
        unpruned = [unpruned_arch(model, usual)._replace(pooled_units=3, pools_std=True) for model in space.models]
        arch = unpruned[space.summed(lambda block: block.macs)(space.encode(unpruned)).argmax()].canonical()
        larger = Shape(usual.channels, LARGE_SIDE, LARGE_SIDE)
        session = PruningSession(load_models((arch.model,), weights), data, larger)
        before, after = session.search_scores([arch, arch._replace(image=larger)])
        if after.top1 < before.top1 + LEAST_GAIN:
            return None
        notice(f"the images gain {after.top1 - before.top1:.0f} points at {LARGE_SIDE} px, so that is searched too")
        return (*space.resolutions, LARGE_SIDE)

    def recipe(self, epochs: int | None) -> Recipe:
        return default_recipe(pretrained=True, epochs=epochs)

    @property
    def needs_no_training(self) -> bool:
        return False

    def network(self, genes: Genes) -> Network:
        (fitted,) = thread_map(self._load_fitter().fit_frozen, [self.space.decode(genes)])
        return self._module(fitted)

    def describe_fitting(self, epochs: int) -> str:
        return f"fit each to {len(self.data.train):,} training images"

    def preprocessing(self, genes: Genes) -> Preprocessing:
        return self._load_session().preprocessing(self.space.decode(genes))

    def search_accuracy(self, epochs: int | None, folder: Path | None) -> SearchAccuracy:
        session = self._load_session()
        scoring = f"by leave-one-out on {session.train.cached_count} training images"
        if session.validation:
            scoring = f"on {session.validation.cached_count} validation images"
        method = (
            f"Top-1 of the pruned network with a ridge head, {scoring}, before any fine-tuning. It is smoothed: "
            "an estimate from the true class's margin, which can be several points too low or too high."
        )
        if session.labelled.is_weighted:
            method += " The classes are uneven, so each counts the same."
        objects = (session.validation or session.train).cached_objects
        return SearchAccuracy(
            self._search_top1, JOB_SIZE, method, objects=objects, recalls=self._search_recalls, is_smoothed=True
        )

    def finished(
        self, genes: Genes, epochs: int | None, executor: Executor = map, checkpoints: Path | None = None
    ) -> Iterator[Finished]:
        networks = self._fit_all(genes, epochs, checkpoints, "Fitting the winners", both=False)
        fitter = self._load_fitter()
        for fitted, accuracy in zip(networks, score_fitted(fitter.session, networks, self.data.test), strict=True):
            checkpoint = self._checkpoint(checkpoints, fitted.arch, epochs, both=False)
            finished = self._as_finished(fitted, accuracy, "fine-tuned" if fitted.updates else "given a head")
            yield finished._replace(checkpoint=checkpoint, epochs=fitter.tuner.epochs_in(fitted.updates))

    def score_baselines(
        self, genes: Genes, epochs: int | None, checkpoints: Path | None = None
    ) -> list[ScoredBaseline]:
        networks = self._fit_all(genes, epochs, checkpoints, "Fitting the unpruned models", both=True)
        return list(map(self._as_baseline, networks, score_fitted(self._load_session(), networks, self.data.test)))

    def _as_finished(self, fitted: FittedNetwork, accuracy: Accuracy, how: str) -> Finished:
        return Finished(
            self._module(fitted),
            accuracy,
            f"{how} on {Path(self.data.name).name}, from {self.origin}",
            Calibration(fitted.threshold, offsets=tuple(fitted.offsets) if any(fitted.offsets) else ()),
            preprocessing=self._load_session().preprocessing(fitted.arch),
        )

    def _as_baseline(self, fitted: FittedNetwork, accuracy: Accuracy) -> ScoredBaseline:
        arch, module = fitted.arch, partial(self._module, fitted)
        preprocessing = self._load_session().preprocessing(arch)
        return ScoredBaseline(
            arch.model, arch.text, arch.resolution, bool(fitted.updates), accuracy, module, preprocessing
        )

    @property
    def _shared(self) -> _SharedState:
        return self.data.derived.setdefault(_SharedState, _SharedState())

    def _load_session(self) -> PruningSession:
        shared, largest_image = self._shared, self.space.images[-1]
        key = self.space.models, self.weights, largest_image
        if shared.session is None or shared.key != key:
            shared.session = PruningSession(load_models(self.space.models, self.weights), self.data, largest_image)
            shared.key = key
        return shared.session

    def _load_fitter(self) -> NetworkFitter:
        session, shared = self._load_session(), self._shared
        if shared.fitter is None or shared.fitter.session is not session:
            shared.fitter = NetworkFitter(session, session.allowed_augmentations(self.data), self.data.seed)
        return shared.fitter

    def _search_top1(self, genes: Genes) -> NDArray[np.float64]:
        return np.array([each.top1 for each in self._search_scores(genes)])

    def _search_recalls(self, genes: Genes) -> NDArray[np.float64]:
        return np.array([each.recalls for each in self._search_scores(genes)])

    def _search_scores(self, genes: Genes) -> list[SearchScores]:
        return self._load_session().search_scores([self.space.decode(row) for row in genes])

    def _fit_all(
        self, genes: Genes, epochs: int | None, checkpoints: Path | None, label: str, *, both: bool
    ) -> list[FittedNetwork]:
        log.info("%s (%d).", label, len(genes))
        self._load_session().clear_caches()
        release_freed_memory()
        fitter, archs = self._load_fitter(), list(map(self.space.decode, genes))
        files = {arch: self._checkpoint(checkpoints, arch, epochs, both=both) for arch in archs}
        if done := [file for file in files.values() if file and file.exists()]:
            log.info("%d of them were fitted before.", len(done))

        def fit(arch: PrunedArch) -> list[FittedNetwork]:
            if (file := files[arch]) and file.exists():
                return load_fitted(file, arch, fitter.session.pruner(arch).prune(arch))
            fitted = fitter.fit(arch, epochs, both=both)
            if file:
                save_fitted(file, fitted)
            return fitted

        release_freed_memory()
        networks = []
        with progress(label, len(genes)) as advance:
            for fitted in thread_map(fit, archs):
                networks += fitted
                release_freed_memory()
                advance(1)
        return networks

    def _checkpoint(self, folder: Path | None, arch: PrunedArch, epochs: int | None, *, both: bool) -> Path | None:
        """Return a checkpoint's path. Its name is a digest of all that decides the fit, so no other fit loads it."""
        images = self.data.search_fingerprint, sorted(self._load_fitter().augmentations)
        return folder and folder / f"cut-{digest(json.dumps([arch.text, epochs, both, self.weights, images]))}.pt"

    def _module(self, fitted: FittedNetwork) -> Network:
        session = self._load_session()
        images = session.train.first(BATCH_NORM_IMAGES, session.preprocessing(fitted.arch))
        return to_module(fitted.arch, fitted.weights, fitted.head, images)
