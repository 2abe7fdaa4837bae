"""`search`, `resume`, `report` and `score`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, Never

from archfront.api.arguments import (
    AnyPath,
    AnySpace,
    ByName,
    Numbers,
    Objectives,
    Paths,
    Tables,
    Trust,
    options_of,
    pandas,
)
from archfront.api.result import Result, Sources, located, refresh, result_of, with_sources
from archfront.common.plugins import using
from archfront.deploy.backends.runtime import Precision
from archfront.problem.score_table import score_table
from archfront.problem.settings import Execution, ProblemSettings, Settings, make_settings
from archfront.reports.files import write_outputs
from archfront.runs.driver import resume_run, start_run
from archfront.store.run import writing
from archfront.tables.architectures import listed_architectures, read_architectures


def search(
    *,
    out: AnyPath | None = None,
    settings: AnyPath | None = None,
    start_from: "Sources | None" = None,
    winners: int | None = None,
    by: str | None = None,
    budget: int | None = None,
    population: int | None = None,
    iterations: int | None = None,
    selector: Any = None,
    screen: str | None = None,
    alpha: float | None = None,
    p: float | None = None,
    diversity: Literal["farthest", "nearest"] | None = None,
    greedy: bool | None = None,
    space: AnySpace | None = None,
    objectives: Objectives | None = None,
    max: ByName | None = None,
    min: ByName | None = None,
    resolution: Numbers | None = None,
    channels: Literal[1, 3] | None = None,
    width: Numbers | None = None,
    device_profile: Paths | None = None,
    precision: Precision | None = None,
    runtime: str | None = None,
    classes: int | None = None,
    stem: Literal["imagenet", "cifar"] | None = None,
    surrogate: Numbers | None = None,
    threshold: float | None = None,
    predictor: AnyPath | None = None,
    range: ByName | None = None,
    seed: int | None = None,
    data: AnyPath | None = None,
    imagenet: bool | None = None,
    weights: AnyPath | None = None,
    epochs: int | None = None,
    mirror: bool | None = None,
    table: "Tables | None" = None,
    maximize: Objectives | None = None,
    missing: ByName | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    **unknown: Never,
) -> Result:
    """Search a space. Each option overrides the TOML file `settings`, and an unknown one raises InputError.

    `objectives` and `maximize` may hold functions of a torch module. `space` may be a subclass of `Space`, an
    instance of one, or a function that returns either.
    """
    options = options_of(with_sources(locals() | unknown), "unknown")
    chosen = make_settings(Settings, **options.named)
    with using(options.objects):
        return result_of(start_run(chosen), [chosen.space or "", *options.objects])


def resume(
    folder: Result | AnyPath,
    *,
    budget: int | None = None,
    data: AnyPath | None = None,
    trust: Trust | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
) -> Result:
    """Finish a run that was stopped, or extend one.

    `data` is where its images have moved to. `trust` holds its own space and functions, or their names.
    """
    path, trusted = located(folder, trust)
    execution = make_settings(Execution, workers=workers, ray_address=ray_address)
    run = resume_run(path, budget, None if data is None else str(data), trusted, execution)
    refresh(folder)
    return result_of(run, trusted)


def report(run: Result | AnyPath) -> Result:
    """Write a run's report and tables again, from its store."""
    folder, trusted = located(run, None)
    with writing(folder) as stored:
        stored.require_trials()
        write_outputs(stored)
    return result_of(stored, trusted)


def score(
    archs: "Iterable[str] | Path | pandas.DataFrame",
    *,
    settings: AnyPath | None = None,
    space: AnySpace | None = None,
    objectives: Objectives | None = None,
    max: ByName | None = None,
    min: ByName | None = None,
    resolution: Numbers | None = None,
    width: Numbers | None = None,
    device_profile: Paths | None = None,
    precision: Precision | None = None,
    runtime: str | None = None,
    classes: int | None = None,
    stem: Literal["imagenet", "cifar"] | None = None,
    surrogate: Numbers | None = None,
    threshold: float | None = None,
    predictor: AnyPath | None = None,
    range: ByName | None = None,
    seed: int | None = None,
    data: AnyPath | None = None,
    imagenet: bool | None = None,
    weights: AnyPath | None = None,
    epochs: int | None = None,
    mirror: bool | None = None,
    table: "Tables | None" = None,
    maximize: Objectives | None = None,
    missing: ByName | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    **unknown: Never,
) -> "pandas.DataFrame":
    """Objectives for architectures in any spelling, a frame of them, or a `Path`. The options are those of `search`."""
    options = options_of(locals() | unknown, "archs", "unknown")
    listed = listed_architectures([archs]) if isinstance(archs, str) else read_architectures(archs)
    with using(options.objects):
        return pandas.DataFrame(score_table(make_settings(ProblemSettings, **options.named), listed))
