"""The trained weights of a run's networks, and their accuracy on test images."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from archfront.backends.backend import Files
from archfront.backends.blueprint import blueprint_of
from archfront.backends.catalogue import find_backend
from archfront.backends.model import Model
from archfront.common.errors import DivergedError, InputError
from archfront.common.executors import Executor
from archfront.common.messages import log
from archfront.datasets.imagenet import is_imagenet_classifier
from archfront.datasets.images import Data, SplitRule
from archfront.datasets.preprocessing import Preprocessing
from archfront.datasets.sources import load_data
from archfront.problem.settings import ProblemSettings
from archfront.reports.cards import shipped_runtimes
from archfront.spaces.layout import Genes
from archfront.spaces.network import Network
from archfront.spaces.space import Space
from archfront.store.records import Trained
from archfront.store.run import StoredRun, weights_name
from archfront.training.accuracy import Accuracy, accuracies
from archfront.training.batches import scoring_transform
from archfront.training.checkpoints import save_weights
from archfront.training.finishing import Finished
from archfront.training.ranks import rank
from archfront.weights.catalogue import source_of
from archfront.weights.source import WeightSource
from archfront.winners.answers import scored_fields
from archfront.winners.shipping.quantised import calibration_images, store_int8, stored_int8
from archfront.winners.shipping.scoring import file_accuracies


def run_data(run: StoredRun, source: str | None, arch: str | None = None, imagenet: bool | None = None) -> Data:
    """Load `source`, or else the images that `arch` or the run was trained on, and never those that only scored it.

    Its test images are never ones that the run learned from.
    """
    trained = run.results.trained.get(arch or "") or next(reversed(run.results.trained.values()), None)
    usual = (trained.training_data or trained.data) if trained else run.settings.data
    if imagenet is None and source and ProblemSettings(data=source).anchored().data != usual:
        imagenet = reading_for(trained.classes) if trained else None
    elif imagenet is None:
        imagenet = is_imagenet_classifier(trained.classes) if trained else run.settings.imagenet
    data = required_data(source or usual, run.settings.seed, run.plan.split_rule, imagenet)
    return data.testing_all_but({*data.seen, *run.results.seen})


def reading_for(classes: Sequence[str]) -> bool | None:
    """Return `imagenet` for new images of a trained network. It may have an output for each of a few WordNet ids."""
    return None if is_imagenet_classifier(classes) else False


def run_weights(run: StoredRun, given: str | None) -> str | None:
    """What a network starts from: `--weights` as given now, to the search, or to a later training."""
    later = (trained.started_from for trained in reversed(run.results.trained.values()))
    return ProblemSettings(weights=given).anchored().weights or run.settings.weights or next(filter(None, later), None)


def required_data(source: str | None, seed: int, split_rule: SplitRule, imagenet: bool | None) -> Data:
    if not source:
        raise InputError("accuracy is measured on images: give --data")
    return load_data(source, seed, split_rule, imagenet=imagenet)


def source_in_run(run: StoredRun, space: Space, genes: Genes, data: Data, weights: str | None) -> WeightSource:
    _ = data.calibration
    is_as_searched = weights == run.settings.weights and data.name == run.settings.data
    space = replace(space, classes=len(data.classes))
    return source_of(space)(space, data, weights, genes, run.folder if is_as_searched else None)


def finish_in_run(
    run: StoredRun,
    source: WeightSource,
    archs: Sequence[str],
    epochs: int | None,
    executor: Executor,
    publish: Callable[[str], None] | None = None,
) -> None:
    """Give networks their weights and store them. With `publish`, each is stored when it is done, with its files."""
    genes, epochs = source.space.parse_all(archs), None if source.is_ready else epochs
    # Networks that need no training are otherwise scored together, and would all end at once.
    parts = genes[:, None] if publish and source.is_ready else [genes]
    networks = (each for part in parts for each in source.finished(part, epochs, executor, run.folder / "checkpoints"))
    for arch, finished in zip(archs, networks, strict=True):
        if isinstance(finished, DivergedError):
            log.warning("%s. The run keeps what it had for %s", finished, arch)
            continue
        with run.changing():
            store_trained(run, arch, finished, source.data, source.weights)
            if publish:
                publish(arch)


def store_trained(run: StoredRun, arch: str, finished: Finished, data: Data, weights: str | None = None) -> None:
    """A winner's files must be written within the same `run.changing()`."""
    if rank():
        return
    network, scored = finished.network, scored_fields(finished.accuracy, data.test)
    steps = finished.preprocessing or data.preprocessing(network.input_shape.height)
    with run.changing():
        save_weights(run.output(weights_name(arch)), network, arch=arch)
        if run.settings.precision == "int8":
            log.info("Quantising a trained network.")
            model = Model(blueprint_of(network), "int8", calibration_images(data, steps))
            by_runtime = {name: find_backend(name).write(model) for name in shipped_runtimes(run)}
            store_int8(run, arch, by_runtime)
            scored = _scored_in_int8(by_runtime, finished.accuracy, data, steps)
        run.results.trained[arch] = Trained(
            origin=finished.origin,
            data=data.name,
            classes=data.classes,
            preprocessing=steps,
            started_from=weights,
            **scored,
        )
        run.results.seen = sorted({*run.results.seen, *data.seen})
        if finished.checkpoint:
            run.remove(finished.checkpoint)


def _scored_in_int8(
    by_runtime: dict[str, Files], in_float: Accuracy, data: Data, steps: Preprocessing
) -> dict[str, Any]:
    scores = file_accuracies([find_backend(name).load(files) for name, files in by_runtime.items()], data.test, steps)
    top1 = {name: score.top1 for name, score in zip(by_runtime, scores, strict=True)}
    return scored_fields(scores[0], data.test) | {"int8_top1": top1, "float32_top1": in_float.top1}


def score_again(run: StoredRun, arch: str, network: Network, data: Data) -> None:
    """Score a network with the weights that it has, so that it needs no training images."""
    trained = run.results.trained[arch]
    (score,) = accuracies([network], data.test, scoring_transform(trained.preprocessing))
    sources = {"data": data.name, "training_data": trained.training_data or trained.data}
    scored = scored_fields(score, data.test)
    if runtimes := list(trained.int8_top1):
        scored = _scored_in_int8(stored_int8(run, arch, runtimes), score, data, trained.preprocessing)
    run.results.trained[arch] = trained.model_copy(update=sources | scored)


def require_same_classes(trained: Trained, data: Data) -> None:
    if trained.classes != data.classes:
        raise InputError(
            f"the run's weights are for the classes of {trained.data}, and {data.name} has others. "
            "If they are ImageNet's, give --imagenet. To replace those weights, say what to start from with --weights"
        )
