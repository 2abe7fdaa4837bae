"""timm's models beside a run, and which of their figures compare with the run's own."""

import re

from archfront.reports.timings import measured_times, shared_clock
from archfront.store.records import Trained, UncutModel
from archfront.store.run import StoredRun
from archfront.tables.writer import Columns

IMAGENET_CLASSES, IMAGENET_TEST_IMAGES = 1000, 50_000


def baselines_table(run: StoredRun) -> Columns:
    models, clock = run.results.uncut, uncut_clock(run)
    table: Columns = {
        name: [getattr(model, name) for model in models] for name in ("model", "resolution", "tuned", "top1")
    }
    return table | {
        "latency_measured": [measured_times(run, model.arch)[clock] for model in models],
        "arch": [model.arch for model in models],
    }


def uncut_clock(run: StoredRun) -> str:
    archs = [*run.results.winners, *(model.arch for model in run.results.uncut)]
    return shared_clock(run, [measured_times(run, arch) for arch in archs])


def uncut_name(model: UncutModel) -> str:
    return f"{'fine-tuned' if model.tuned else 'frozen'} {model.model} at {model.resolution} px"


def best_known_figures(run: StoredRun, arch: str) -> dict[str, float]:
    """Measured times in place of predicted ones. A network that the search never met has only what was counted."""
    built = run.results.built.get(arch)
    counted = {"macs": built.macs, "flops": built.macs, "params": built.params} if built else {}
    weighed = {"flash": built.file_bytes} if built and built.file_bytes else {}
    return counted | run.figures(arch) | measured_times(run, arch) | weighed


def breaks_limits(run: StoredRun, arch: str) -> bool:
    """By the figures that are known of it."""
    known = best_known_figures(run, arch)
    is_over = any(known.get(name, limit) > limit for name, limit in run.settings.max.items())
    return is_over or any(known.get(name, limit) < limit for name, limit in run.settings.min.items())


def uncut_within_limits(run: StoredRun) -> list[UncutModel]:
    return [model for model in run.results.uncut if not breaks_limits(run, model.arch)]


def shares_test(run: StoredRun, trained: Trained, model: UncutModel) -> bool:
    return run.was_searched_on(trained) and trained.images == len(model.predicted)


def estimates_imagenet(run: StoredRun) -> bool:
    """Whether `top1_pred` is the shipped estimate. A user's predictor may be for any images."""
    is_estimated = any(about.name == "top1_pred" and about.kind == "predicted" for about in run.plan.columns)
    return is_estimated and not run.settings.predictor and run.plan.classes == IMAGENET_CLASSES


def is_imagenet_test(trained: Trained) -> bool:
    """Whether it was scored on the whole set that timm's published figures are for."""
    is_whole = (len(trained.classes), trained.images) == (IMAGENET_CLASSES, IMAGENET_TEST_IMAGES)
    return is_whole and all(re.fullmatch(r"n\d{8}", name) for name in trained.classes)
