"""timm's models beside a run, and which of their figures compare with the run's own."""

from archfront.datasets.imagenet import CLASS_COUNT, WORDNET_ID
from archfront.reports.cards import searched_figures
from archfront.reports.margins import margin_of
from archfront.reports.timings import measured_times, shared_clock
from archfront.store.records import Trained, UnprunedModel
from archfront.store.run import StoredRun
from archfront.tables.writer import Columns

IMAGENET_TEST_IMAGES = 50_000


def baselines_table(run: StoredRun) -> Columns:
    models, clock = run.results.unpruned, unpruned_clock(run)
    table: Columns = {
        "model": [model.model for model in models],
        "resolution": [model.resolution for model in models],
        "tuned": [model.kind == "tuned" for model in models],
        "top1": [model.top1 for model in models],
    }
    if run.config.imagenet:
        table["top1_margin"] = [margin_of(model.top1, len(model.predicted)) for model in models]
    return table | {
        "latency_measured": [measured_times(run, model.arch)[clock] for model in models],
        "arch": [model.arch for model in models],
    }


def unpruned_clock(run: StoredRun) -> str:
    archs = [*run.results.winners, *(model.arch for model in run.results.unpruned)]
    return shared_clock(run, [measured_times(run, arch) for arch in archs])


def unpruned_name(model: UnprunedModel) -> str:
    prefix = {"stock": "", "frozen": "frozen ", "tuned": "fine-tuned "}[model.kind]
    return f"{prefix}{model.model} at {model.resolution} px"


def best_known_figures(run: StoredRun, arch: str) -> dict[str, float]:
    """Measured times in place of predicted ones. A network that the search never met has only what was counted."""
    built = run.results.built.get(arch)
    counted = {"macs": built.macs, "flops": built.macs, "params": built.params} if built else {}
    weighed = {"flash": built.file_bytes} if built and built.file_bytes else {}
    return counted | searched_figures(run, arch) | measured_times(run, arch) | weighed


def breaks_limits(run: StoredRun, arch: str) -> bool:
    """By the figures that are known of it."""
    known = best_known_figures(run, arch)
    is_over = any(known.get(name, limit) > limit for name, limit in run.config.max.items())
    return is_over or any(known.get(name, limit) < limit for name, limit in run.config.min.items())


def unpruned_within_limits(run: StoredRun) -> list[UnprunedModel]:
    return [model for model in run.results.unpruned if not breaks_limits(run, model.arch)]


def shares_test(run: StoredRun, trained: Trained, model: UnprunedModel) -> bool:
    return run.shares_unpruned_test(trained) and trained.images == len(model.predicted)


def estimates_imagenet(run: StoredRun) -> bool:
    """Whether `top1_pred` is the shipped estimate. A user's predictor may be for any images."""
    is_estimated = any(info.name == "top1_pred" and info.kind == "predicted" for info in run.plan.columns)
    return is_estimated and not run.config.predictor and run.plan.classes == CLASS_COUNT


def is_imagenet_test(trained: Trained) -> bool:
    """Whether it was scored on the whole set that timm's published figures are for."""
    # All but those that are set apart for batch norm, where there are no training images.
    is_whole = 0.95 * IMAGENET_TEST_IMAGES <= trained.images <= IMAGENET_TEST_IMAGES
    return is_whole and len(trained.classes) == CLASS_COUNT and all(map(WORDNET_ID.fullmatch, trained.classes))
