"""`evaluate` and `train`: accuracy on test images, for a run's networks, a file's, or a timm model."""

from collections.abc import Collection, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from archfront.common.errors import InputError
from archfront.common.executors import open_executor
from archfront.datasets.images import Data
from archfront.datasets.sources import load_data
from archfront.problem.from_settings import scoring_problem
from archfront.problem.settings import ProblemSettings, Settings
from archfront.reports.files import write_outputs
from archfront.reports.summary import Table
from archfront.store.run import Run, writing
from archfront.tables.architectures import read_architectures
from archfront.training.ranks import process_group, rank
from archfront.training.recipes import default_recipe_name, load_recipe
from archfront.winners import finishing as accuracy
from archfront.winners.builder import Workshop
from archfront.winners.lookup import named_network


def evaluate_timm(target: str, settings: ProblemSettings) -> Table:
    from archfront.weights.timm_models import score_timm

    _refuse(
        settings, ("weights", "epochs", "space", "resolution", "stem"), "a timm model is scored as it was published"
    )
    score = score_timm(target.removeprefix("timm:"), _data(settings.data, settings.seed))
    return {"arch": [target], "top1": [score.top1], "top5": [score.top5], "weights": ["published by timm"]}


def evaluate_file(path: Path, settings: ProblemSettings) -> Table:
    problem, genes = scoring_problem(settings.changed(objectives=("macs",)), read_architectures(path))
    data = problem.context.data or _data(None, settings.seed)
    with open_executor(settings.workers, settings.ray_address) as executor:
        scores, origin = accuracy.measure_architectures(
            problem.space, genes, data, settings.weights, settings.epochs, executor
        )
    top1, top5 = map(list, zip(*scores, strict=True))
    return {"arch": problem.space.texts(genes), "top1": top1, "top5": top5, "weights": [origin] * len(genes)}


def evaluate_run(folder: Path, settings: ProblemSettings, trusted: Collection[str]) -> Table:
    """Winners that have weights are scored as they are, unless --weights or --epochs asks for new ones."""
    _refuse(settings, ("space", "resolution", "stem", "seed"), "a run has its own")
    with writing(folder) as run, open_executor(settings.workers, settings.ray_address) as executor:
        workshop, data = Workshop(run, run.space(trusted)), run_data(run, settings.data)
        if not run.results.winners:
            workshop.choose_winners(run.settings.winners or Settings().winners)
        if not (winners := run.results.winners):
            raise InputError(f"the run {folder} has no network that meets its constraints")
        afresh = settings.weights is not None or settings.epochs is not None
        kept = [] if afresh else [arch for arch in winners if arch in run.results.trained]
        accuracy.score_again(run, {arch: workshop.network(arch) for arch in kept}, data)
        weights = settings.weights or run.settings.weights
        epochs = run.settings.epochs if settings.epochs is None else settings.epochs
        rest = [arch for arch in winners if arch not in kept]
        accuracy.measure_in_run(run, workshop.space, rest, data, weights, epochs, executor)
        return _refreshed(workshop, winners)


def train_in_run(
    folder: Path,
    network: tuple[int | None, str | None],
    settings: ProblemSettings,
    recipe: str | None,
    changes: dict[str, Any],
    trusted: Collection[str],
) -> Table | None:
    """`network` is a winner's number or an architecture. Under torchrun only the first process has a result."""
    with process_group(), nullcontext(Run(folder)) if rank() else writing(folder) as run:
        workshop, data = Workshop(run, run.space(trusted)), run_data(run, settings.data)
        arch, space = named_network(workshop, *network), replace(workshop.space, classes=len(data.classes))
        genes, trained = np.array([space.parse(arch)]), run.results.trained.get(arch)
        if trained and settings.weights is None:
            accuracy.require_same_classes(trained, data)
            start, module = (accuracy.Start(None, f"weights {trained.origin}", True, True), workshop.network(arch))
        else:
            start = accuracy.start_in_run(run, space, genes, data, settings.weights)
            module = start.network(space, genes[0], data.seed)
        chosen = load_recipe(recipe or default_recipe_name(start.has_learned), epochs=settings.epochs, **changes)
        if not chosen.epochs:
            raise InputError(
                "--epochs is 0, so there is nothing to train; `archfront evaluate` scores a network as it is"
            )
        finishing = accuracy.Finishing(space, data, chosen, start.origin, folder / "checkpoints")
        with open_executor(settings.workers, settings.ray_address) as executor:
            accuracy.store_trained(run, finishing, genes, *finishing([module], genes, executor))
        return None if rank() else _refreshed(workshop, [arch])


def run_data(run: Run, source: str | None) -> Data:
    """Split by the run's seed, so that its test images are never ones that it trained on."""
    earlier = [trained.data for trained in run.results.trained.values()]
    return _data(source or next(reversed(earlier), run.settings.data), run.settings.seed)


def _data(source: str | None, seed: int) -> Data:
    if not source:
        raise InputError("accuracy is measured on images: give --data")
    return load_data(source, seed)


def _refuse(settings: ProblemSettings, fields: Sequence[str], reason: str) -> None:
    for field in settings.model_fields_set.intersection(fields):
        raise InputError(f"--{field} has no use here: {reason}")


def _refreshed(workshop: Workshop, archs: Sequence[str]) -> Table:
    workshop.write_winners()
    write_outputs(workshop.run)
    trained = [workshop.run.results.trained[arch] for arch in archs]
    figures = {name: [getattr(each, name) for each in trained] for name in ("top1", "top5")}
    return {"arch": list(archs)} | figures | {"weights": [each.origin for each in trained]}
