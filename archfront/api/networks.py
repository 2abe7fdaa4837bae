"""`evaluate`, `train` and `export`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from archfront.api.arguments import (
    AnyPath,
    AnySpace,
    AnyTable,
    ByName,
    Names,
    Numbers,
    Trust,
    optional_path,
    options_of,
    pandas,
    several,
)
from archfront.api.result import Result, located, refresh
from archfront.common.errors import InputError, unknown_name
from archfront.common.folders import user_path
from archfront.common.messages import log
from archfront.common.plugins import using
from archfront.deploy.backends.runtime import BYTES, Precision
from archfront.deploy.export.exporter import Request
from archfront.deploy.predict import is_network_file
from archfront.problem.settings import Execution, Limits, ProblemSettings, TrainingSettings, make_settings
from archfront.spaces.catalogue import recognise
from archfront.store.database import FILE
from archfront.store.run import writing
from archfront.tables.architectures import read_architectures
from archfront.tables.reader import split_names
from archfront.winners.builder import Builder
from archfront.winners.evaluate import evaluate_file, evaluate_table, evaluate_timm
from archfront.winners.evaluate_run import evaluate_run
from archfront.winners.export import default_folder, export_network
from archfront.winners.lookup import best_within, named_network
from archfront.winners.train import train_in_run


@dataclass(frozen=True)
class Export:
    arch: str
    folder: Path
    files: list[Path]
    card: dict[str, Any]


def evaluate(
    target: "Result | AnyTable | Iterable[str]",
    *,
    winner: int | None = None,
    data: AnyPath | None = None,
    imagenet: bool | None = None,
    weights: AnyPath | None = None,
    epochs: int | None = None,
    mirror: bool | None = None,
    space: AnySpace | None = None,
    resolution: Numbers | None = None,
    stem: Literal["imagenet", "cifar"] | None = None,
    seed: int | None = None,
    trust: Trust | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
) -> "pandas.DataFrame":
    """Top-1 and top-5 on test images, of a run's winners, a network's file, architectures or `timm:NAME`."""
    options = options_of(locals(), "target", "trust", "winner")
    settings = make_settings(ProblemSettings, **options.named)
    if isinstance(target, str) and recognise(target):
        target = [target]
    if isinstance(target, Result) or (isinstance(target, str | Path) and (user_path(target) / FILE).exists()):
        folder, trusted = located(target, trust)
        table = evaluate_run(folder, winner, settings, trusted)
        refresh(target)
        return pandas.DataFrame(table)
    if winner is not None:
        raise InputError("--winner has no use here: only a run has winners")
    if isinstance(target, str) and target.startswith("timm:"):
        return pandas.DataFrame(evaluate_timm(target, settings))
    if isinstance(target, str | Path) and is_network_file(user_path(target)):
        return pandas.DataFrame(evaluate_file(user_path(target), settings))
    with using(options.objects):
        return pandas.DataFrame(evaluate_table(read_architectures(target), settings))


def train(
    run: Result | AnyPath,
    *,
    winner: int | None = None,
    arch: str | None = None,
    recipe: AnyPath | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    teacher: str | None = None,
    replace: bool = False,
    data: AnyPath | None = None,
    imagenet: bool | None = None,
    weights: AnyPath | None = None,
    epochs: int | None = None,
    mirror: bool | None = None,
    trust: Trust | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
) -> "pandas.DataFrame":
    """Train a network of a run, by default the first winner, and store its weights there. The same call resumes it.

    Weights that it already has stay if they are better on held-out images, unless `replace` is set.
    """
    folder, trusted = located(run, trust)
    table = train_in_run(
        folder,
        winner=winner,
        arch=arch,
        settings=make_settings(
            TrainingSettings, data=data, imagenet=imagenet, weights=weights, epochs=epochs, mirror=mirror
        ),
        recipe=None if recipe is None else str(recipe),
        changes={"batch_size": batch_size, "learning_rate": learning_rate},
        teacher=None if teacher is None else str(teacher),
        replaces=replace,
        execution=make_settings(Execution, workers=workers, ray_address=ray_address),
        trusted=trusted,
    )
    refresh(run)
    return pandas.DataFrame(table)


def export(
    run: Result | AnyPath,
    *,
    winner: int | None = None,
    arch: str | None = None,
    max: ByName | None = None,
    min: ByName | None = None,
    out: AnyPath | None = None,
    format: Names | None = None,
    untrained: bool = False,
    precision: Precision | None = None,
    int8: bool = False,
    max_loss: float | None = None,
    data: AnyPath | None = None,
    trust: Trust | None = None,
) -> Export:
    """Write a network as files that run without archfront: a winner, any architecture, or the best within a budget."""
    if (max or min) and (winner is not None or arch):
        raise InputError("choose by --winner, by --arch or by a budget, not by two of them")
    if precision not in (None, *BYTES):
        raise unknown_name("precision", precision, BYTES)
    folder, trusted = located(run, trust)
    with writing(folder) as stored:
        space = stored.space(trusted)
        build = Builder(stored, space).build
        if max or min:
            budget = make_settings(Limits, max=max, min=min)
            chosen = best_within(stored, budget, build, space, trained_only=not untrained)
        else:
            chosen = named_network(space, stored.results.winners, winner, arch)
        if chosen not in stored.results.trained and not untrained:
            raise InputError(
                "the network has no trained weights. Give it some with `archfront evaluate` or `archfront train`, "
                "or export it as it is with --untrained"
            )
        target = optional_path(out) or default_folder(stored, chosen)
        formats, images = split_names(",".join(several(format))), None if data is None else str(data)
        card = export_network(stored, space, chosen, target, Request(formats, precision, int8, max_loss, images), build)
    refresh(run)
    for name in set(stored.latencies) - stored.results.timed.get(chosen, {}).keys():
        log.info("%s is predicted, not verified on %s.", name, stored.plan.profiles[name].device)
    names = [*card["files"], "card.json"]
    log.info("%s holds %s.", target, ", ".join(names))
    return Export(chosen, target, [target / name for name in names], card)
