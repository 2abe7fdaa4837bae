"""The timm models that a run's winners are compared with, and which of their figures are comparable."""

from archfront.datasets.imagenet import CLASS_COUNT, WORDNET_ID
from archfront.reports.cards import searched_figures
from archfront.reports.margins import margin_of
from archfront.reports.timings import common_latency, measured_times
from archfront.store.records import Trained, UnprunedModel
from archfront.store.run import StoredRun
from archfront.tables.writer import Columns

IMAGENET_TEST_IMAGES = 50_000


def baselines_table(run: StoredRun) -> Columns:
    """Return the columns of baselines.csv: the accuracy and latency of each unpruned model."""
    models, latency = run.results.unpruned, unpruned_latency(run)
    table: Columns = {
        "model": [model.model for model in models],
        "resolution": [model.resolution for model in models],
        "tuned": [model.kind == "tuned" for model in models],
        "top1": [model.top1 for model in models],
    }
    if run.config.imagenet:
        table["top1_margin"] = [margin_of(model.top1, model.objects) for model in models]
    return table | {
        "latency_measured": [measured_times(run, model.arch)[latency] for model in models],
        "arch": [model.arch for model in models],
    }


def unpruned_latency(run: StoredRun) -> str:
    """Return the name of a latency that was measured for every winner and unpruned model."""
    archs = [*run.results.winners, *(model.arch for model in run.results.unpruned)]
    return common_latency(run, [measured_times(run, arch) for arch in archs])


def unpruned_name(model: UnprunedModel) -> str:
    """Return a label such as `fine-tuned resnet18 at 160 px`."""
    prefix = {"stock": "", "frozen": "frozen ", "tuned": "fine-tuned "}[model.kind]
    return f"{prefix}{model.model} at {model.resolution} px"


def best_known_figures(run: StoredRun, arch: str) -> dict[str, float]:
    """Return a network's figures, with measurements in place of predictions wherever there are any."""
    built = run.results.built.get(arch)
    counted = {"macs": built.macs, "flops": built.macs, "params": built.params} if built else {}
    return counted | searched_figures(run, arch) | measured_times(run, arch) | (built.sizes if built else {})


def breaks_limits(run: StoredRun, known: dict[str, float]) -> bool:
    """Tell whether any of a network's `known` figures breaks one of the run's constraints."""
    is_over = any(known.get(name, limit) > limit for name, limit in run.config.max.items())
    return is_over or any(known.get(name, limit) < limit for name, limit in run.config.min.items())


def unpruned_within_limits(run: StoredRun) -> list[UnprunedModel]:
    """Return the unpruned models that meet the run's constraints."""
    return [model for model in run.results.unpruned if not breaks_limits(run, best_known_figures(run, model.arch))]


def shares_test(run: StoredRun, trained: Trained, model: UnprunedModel) -> bool:
    """Tell whether a trained network and an unpruned model were scored on the same test images."""
    return run.shares_unpruned_test(trained) and trained.images == len(model.predicted)


def estimates_imagenet(run: StoredRun) -> bool:
    """Tell whether `top1_pred` is the built-in estimate of ImageNet accuracy, and not a user's predictor."""
    is_estimated = any(info.name == "top1_pred" and info.kind == "predicted" for info in run.plan.columns)
    return is_estimated and not run.config.predictor and run.plan.classes == CLASS_COUNT


def is_imagenet_test(trained: Trained) -> bool:
    """Tell whether a network was scored on all of ImageNet's validation set, as timm's published figures are."""
    # All but those that are set apart for batch norm, where there are no training images.
    is_whole = 0.95 * IMAGENET_TEST_IMAGES <= trained.images <= IMAGENET_TEST_IMAGES
    return is_whole and len(trained.classes) == CLASS_COUNT and all(map(WORDNET_ID.fullmatch, trained.classes))
