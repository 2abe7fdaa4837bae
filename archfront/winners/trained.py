"""Give a run's networks trained weights, score them on the test images, and store both."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from archfront.common.errors import DivergedError, InputError
from archfront.common.executors import Executor
from archfront.common.messages import log
from archfront.datasets.balance import balanced_accuracy
from archfront.datasets.images import Data, Images
from archfront.datasets.preprocessing import Preprocessing
from archfront.deploy.backends.backend import Files
from archfront.deploy.backends.catalogue import find_backend
from archfront.deploy.int8.calibration import calibration_images
from archfront.deploy.scoring import file_accuracies
from archfront.deploy.spec import spec_of
from archfront.network.layout import Genes
from archfront.network.module import Network
from archfront.problem.options import absolute
from archfront.reports.cards import shipped_runtimes
from archfront.spaces.space import Space
from archfront.store.records import Trained
from archfront.store.run import StoredRun, weights_name
from archfront.training.accuracy import Accuracy, accuracies
from archfront.training.batches import scoring_transform
from archfront.training.checkpoints import save_weights
from archfront.training.distributed import rank
from archfront.training.finishing import Finished
from archfront.weights.catalogue import source_of
from archfront.weights.source import WeightSource
from archfront.winners.answers import scored_fields, top1_with_repeats
from archfront.winners.networks import store_int8, stored_int8, stored_network
from archfront.winners.run_data import recover_history

NEW_CLASSES = "If they are ImageNet's, give --imagenet. To replace those weights, say what to start from with --weights"


def run_weights(run: StoredRun, given: str | None) -> str | None:
    """Return the weights to start from: `--weights` as given now, else to the search, else to a later training."""
    later = (trained.started_from for trained in reversed(run.results.trained.values()))
    return absolute(given) if given else run.config.weights or next(filter(None, later), None)


def source_in_run(run: StoredRun, space: Space, genes: Genes, data: Data, weights: str | None) -> WeightSource:
    """Return the weight source for networks of a run. It reuses the search's supernet if data and weights match."""
    data.require_calibration()
    is_as_searched = weights == run.config.weights and run.was_searched_on(data)
    space = replace(space, classes=len(data.classes))
    return source_of(space)(space, data, weights, genes, run.folder if is_as_searched else None)


def train_and_store(
    run: StoredRun,
    source: WeightSource,
    archs: Sequence[str],
    epochs: int | None,
    executor: Executor,
    publish: Callable[[str], None] | None = None,
) -> None:
    """Give networks their weights and store them, unless the weights that they have are better.

    `publish` is called with each network in the transaction that stores it, to write its files.
    """
    genes, epochs = source.space.parse_all(archs), None if source.needs_no_training else epochs
    # Networks that need no training are otherwise scored together, and would all end at once.
    parts = genes[:, None] if publish and source.needs_no_training else [genes]
    networks = (each for part in parts for each in source.finished(part, epochs, executor, run.folder / "checkpoints"))
    for arch, finished in zip(archs, networks, strict=True):
        if isinstance(finished, DivergedError):
            log.warning("%s. The run keeps what it had for %s", finished, arch)
            continue
        with run.transaction():
            if is_no_worse(run, source.space, arch, finished, source.data):
                store_trained(run, arch, finished, source.data, source.weights)
            else:
                rescore(run, arch, stored_network(run, source.space, arch), source.data)
                discard(run, finished)
            if publish:
                publish(arch)


def is_no_worse(run: StoredRun, space: Space, arch: str, finished: Finished, data: Data) -> bool:
    """Tell whether new weights do at least as well on held-out images as the network's stored ones, if it has any."""
    trained = run.results.trained.get(arch)
    if not trained or trained.classes != data.classes:
        return True
    held_out = data.validation or data.test
    steps = finished.preprocessing or data.preprocessing(finished.network.input_shape.height)
    (new,) = accuracies([finished.network], held_out, scoring_transform(steps))
    held_out, steps = replace(held_out, levels=trained.preprocessing.levels), trained.preprocessing
    (old,) = accuracies([stored_network(run, space, arch)], held_out, scoring_transform(steps))
    is_weighted = data.has_uneven_classes
    after, before = (
        balanced_accuracy(held_out.labels, each.predicted) if is_weighted else each.top1 for each in (new, old)
    )
    if after < before and not rank():
        log.warning(
            "the new weights score %.1f%% on %d %s images, and those that the network has %.1f%%, so it keeps those. "
            "`%s --replace` keeps a new training whatever it scores",
            *(after, len(held_out), "validation" if data.validation else "test", before, run.command("train")),
        )
    return after >= before


def discard(run: StoredRun, finished: Finished) -> None:
    """Delete the checkpoint of a finished training."""
    if finished.checkpoint:
        run.remove(finished.checkpoint)


def store_trained(run: StoredRun, arch: str, finished: Finished, data: Data, weights: str | None = None) -> None:
    """Store a network's weights and test scores, and its int8 files if the run is in int8.

    The caller must write the winners' files within the same `run.transaction()`.
    """
    if rank():
        return
    network, by_runtime = finished.network, {}
    steps = finished.preprocessing or data.preprocessing(network.input_shape.height)
    steps = steps.model_copy(update={"levels": data.test.levels})
    with run.transaction():
        save_weights(run.output(weights_name(arch)), network, arch=arch)
        if run.config.precision == "int8":
            log.info("Quantising a trained network.")
            model = spec_of(network).at("int8", calibration_images(data, steps))
            by_runtime = {name: find_backend(name).write(model) for name in shipped_runtimes(run)}
            store_int8(run, arch, by_runtime)
        run.results.trained[arch] = Trained(
            origin=finished.origin,
            data=data.name,
            classes=data.classes,
            preprocessing=steps,
            started_from=weights,
            epochs=finished.epochs,
            rounds=finished.rounds,
            keeps_class=data.keeps_class,
            reading=data.reading,
            **finished.calibration._asdict(),
            **_test_fields(network, finished.accuracy, by_runtime, data, steps),
        )
        if history := recover_history(run, data.name):
            run.results.history = history.after(data)
        discard(run, finished)


def _test_fields(
    network: Network, in_float: Accuracy, int8: dict[str, Files], data: Data, steps: Preprocessing
) -> dict[str, Any]:
    """Return the test scores of what is shipped: the first runtime's `int8` files, or without any the network."""
    forwards = [find_backend(name).load(files) for name, files in int8.items()]

    def score(images: Images) -> Sequence[Accuracy]:
        if forwards:
            return file_accuracies(forwards, images, steps)
        return accuracies([network], images, scoring_transform(steps))

    scores = score(data.test) if int8 else [in_float]
    fields = scored_fields(scores[0], data.test) | {"top1_with_repeats": top1_with_repeats(scores[0].top1, data, score)}
    if int8:
        top1 = {name: each.top1 for name, each in zip(int8, scores, strict=True)}
        fields |= {"int8_top1": top1, "float32_top1": in_float.top1}
    return fields


def rescore(run: StoredRun, arch: str, network: Network, data: Data) -> None:
    """Score a network on new test images with its stored weights."""
    trained = run.results.trained[arch]
    data = data.with_levels(trained.preprocessing.levels)
    (score,) = accuracies([network], data.test, scoring_transform(trained.preprocessing))
    sources = {"data": data.name, "training_data": trained.training_data or trained.data}
    int8 = stored_int8(run, arch, list(trained.int8_top1)) if trained.int8_top1 else {}
    scored = _test_fields(network, score, int8, data, trained.preprocessing)
    run.results.trained[arch] = trained.model_copy(update=sources | scored)


def require_same_classes(trained: Trained, data: Data, remedy: str = NEW_CLASSES) -> None:
    """Raise InputError unless `data` has the classes that the network was trained for."""
    if trained.classes != data.classes:
        raise InputError(
            f"the run's weights are for the classes of {trained.data}, and {data.name} has others. {remedy}"
        )
