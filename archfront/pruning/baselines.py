"""Score the unpruned models on the winners' test images, with the winners' head, fine-tuning and precision."""

from archfront.common.messages import log, progress
from archfront.common.sizes import size_text
from archfront.datasets.images import Data
from archfront.deploy.backends.catalogue import find_backend
from archfront.deploy.int8.calibration import calibration_images
from archfront.deploy.scoring import file_accuracies
from archfront.deploy.spec import spec_of
from archfront.network.layout import Genes
from archfront.reports.cards import shipped_runtimes
from archfront.spaces.space import Space
from archfront.store.records import UnprunedModel
from archfront.store.run import StoredRun
from archfront.training.accuracy import Accuracy
from archfront.weights.source import ScoredBaseline
from archfront.winners.trained import source_in_run


def score_unpruned_models(run: StoredRun, space: Space, genes: Genes, data: Data) -> None:
    """Score the unpruned models with these genes, and record them in the run."""
    source = source_in_run(run, space, genes, data, run.config.weights)
    models = source.score_baselines(genes, run.config.epochs, run.folder / "checkpoints")
    if run.config.precision == "int8":
        runtime = shipped_runtimes(run)[0]
        models = _in_int8(models, find_backend(runtime).quicker_runtime or runtime, data)
    run.results.unpruned = [
        UnprunedModel(
            model=each.model,
            arch=each.arch,
            resolution=size_text(each.resolution) if isinstance(each.resolution, tuple) else each.resolution,
            kind="stock" if run.config.imagenet else "tuned" if each.tuned else "frozen",
            top1=each.accuracy.top1,
            objects=data.test.effective_count,
            predicted=each.accuracy.predicted.tolist(),
        )
        for each in models
    ]
    run.results.unpruned_test = data.test.fingerprint
    for file in run.folder.glob("checkpoints/cut-*.pt"):
        run.remove(file)
    run.save()


def _in_int8(models: list[ScoredBaseline], runtime: str, data: Data) -> list[ScoredBaseline]:
    log.info("Quantising the unpruned models (%d).", len(models))
    backend, scores = find_backend(runtime), dict[int, Accuracy]()
    with progress("Quantising the unpruned models", len(models)) as advance:
        for steps in dict.fromkeys(model.preprocessing for model in models):
            images, forwards = calibration_images(data, steps), {}
            for place, model in enumerate(models):
                if model.preprocessing == steps:
                    forwards[place] = backend.load(backend.write(spec_of(model.network()).at("int8", images)))
                    advance(1)
            scores |= dict(zip(forwards, file_accuracies(list(forwards.values()), data.test, steps), strict=True))
    return [model._replace(accuracy=scores[place]) for place, model in enumerate(models)]
