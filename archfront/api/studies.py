"""`compare`, `validate` and `fit`."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from archfront.api.arguments import (
    AnyPath,
    AnySelector,
    AnySpace,
    AnyTable,
    ByName,
    Numbers,
    Objectives,
    Paths,
    Tables,
    measured_table,
    optional_path,
    options_of,
    pandas,
    several,
)
from archfront.common.errors import InputError, unknown_name
from archfront.common.files import write_document, write_file
from archfront.common.folders import chosen_file, new_folder, refuse_overwriting
from archfront.common.messages import collected_notices, log
from archfront.common.plugins import using
from archfront.common.staging import together
from archfront.objectives import predictor_fit
from archfront.problem.settings import ProblemSettings, make_settings
from archfront.research.comparison import CompareSettings, prepare_comparison, run_comparison
from archfront.research.comparison_files import FIGURE_FORMATS, write_comparison
from archfront.research.contenders import labelled
from archfront.research.validation import validate_scores
from archfront.research.validation_report import validation_html
from archfront.research.verdicts import judge
from archfront.tables.reader import split_names
from archfront.tables.writer import csv_text

VALIDATION_TABLES = (
    "correlations.csv",
    "between_scores.csv",
    "operation_bias.csv",
    "random_search.csv",
    "against_params.csv",
)


@dataclass(frozen=True, eq=False)
class ComparisonResult:
    folder: Path
    runs: "pandas.DataFrame"
    summary: "pandas.DataFrame"
    pairs: "pandas.DataFrame"
    verdict: str
    """Who won at each number of objectives, or that the seeds are too few."""

    @property
    def trials(self) -> "pandas.DataFrame":
        return pandas.read_csv(self.folder / "trials.csv")


@dataclass(frozen=True, eq=False)
class ValidationResult:
    folder: Path
    correlations: "pandas.DataFrame"
    between_scores: "pandas.DataFrame"
    operation_bias: "pandas.DataFrame"
    random_search: "pandas.DataFrame"
    against_params: "pandas.DataFrame"
    verdict: str


def compare(
    *,
    out: AnyPath | None = None,
    problem: str | None = None,
    selectors: AnySelector | Sequence[AnySelector] | Mapping[str, AnySelector] | None = None,
    counts: Numbers | None = None,
    seeds: int | None = None,
    seed: int | None = None,
    budget: int | None = None,
    population: int | None = None,
    ablation: bool = True,
    screen: str | None = None,
    ref: Numbers | Sequence[str] | None = None,
    figures: str = "pdf",
    space: AnySpace | None = None,
    objectives: Objectives | None = None,
    max: ByName | None = None,
    min: ByName | None = None,
    resolution: Numbers | None = None,
    width: Numbers | None = None,
    device_profile: Paths | None = None,
    range: ByName | None = None,
    data: AnyPath | None = None,
    imagenet: bool | None = None,
    table: "Tables | None" = None,
    maximize: Objectives | None = None,
    missing: ByName | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
) -> ComparisonResult:
    """Compare selectors over seeds and numbers of objectives, on equal budgets and one scale.

    `selectors` may hold your own, pymoo's algorithms and Optuna's samplers, as classes or instances. A mapping
    gives them labels. `ref` is in the objectives' own units and signs, and `figures` is pdf, svg or none.
    """
    options = options_of(locals(), "out", "figures")
    if figures not in FIGURE_FORMATS:
        raise InputError(f"--figures: {unknown_name('format', figures, FIGURE_FORMATS)}")
    given: dict[str, Any] = {}
    if selectors is not None and not isinstance(selectors, str):
        given = dict(selectors) if isinstance(selectors, Mapping) else labelled(several(selectors))
        options.named["selectors"] = list(given)
    refuse_overwriting(optional_path(out), ())
    with using(options.objects):
        comparison = prepare_comparison(make_settings(CompareSettings, **options.named), given)
        run_comparison(comparison, folder := optional_path(out) or new_folder("compare"))
    verdicts = [judge(comparison, count) for count in comparison.settings.counts]
    tables = write_comparison(comparison, verdicts, figures)
    for verdict in verdicts:
        log.log(logging.INFO if verdict.has_enough_seeds or not verdict.pairs else logging.WARNING, "%s", verdict)
    log.info("Report: %s (tables beside it, as CSV and LaTeX)", folder / "report.html")
    runs, summary, pairs = map(pandas.DataFrame, tables)
    return ComparisonResult(folder, runs, summary, pairs, "\n".join(map(str, verdicts)))


def validate(
    measured: AnyTable,
    *,
    out: AnyPath | None = None,
    column: str | None = None,
    objectives: Objectives | None = None,
    maximize: Objectives | None = None,
    minimize: Objectives | None = None,
    sample: int | None = None,
    watts: float | None = None,
    space: AnySpace | None = None,
    resolution: Numbers | None = None,
    classes: int | None = None,
    stem: Literal["imagenet", "cifar"] | None = None,
    surrogate: Numbers | None = None,
    threshold: float | None = None,
    predictor: AnyPath | None = None,
    seed: int | None = None,
    data: AnyPath | None = None,
    imagenet: bool | None = None,
    table: "Tables | None" = None,
    missing: ByName | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
) -> ValidationResult:
    """Measure how well training-free scores rank a table of trained networks.

    `maximize` and `minimize` say which way your own scores point, and the accuracy's `column`.
    """
    options = options_of(locals(), "measured", "out", "column", "sample", "watts")
    minimized = options.named.pop("minimize", ())
    minimized = split_names(minimized) if isinstance(minimized, str) else minimized
    names = (*VALIDATION_TABLES, "report.html")
    refuse_overwriting(optional_path(out), names)
    settings, known = make_settings(ProblemSettings, **options.named), measured_table(measured)
    title = known.table.header[index := known.accuracy_column(column)]
    log.info("Accuracy is the column %r.", title)
    with using(options.objects), collected_notices() as notices:
        found = validate_scores(settings, known, index, sample, minimized)
    tables = [
        found.correlations(),
        found.between_scores(),
        found.operation_bias(),
        found.random_search(watts, settings.seed),
        found.against_params(),
    ]
    heading = f"Scores against {Path(measured).name if isinstance(measured, str | Path) else 'a data frame'}"
    page = validation_html(found, dict(zip(VALIDATION_TABLES, tables, strict=True)), heading, title, notices)
    _write(folder := optional_path(out) or new_folder("validate"), names, [*map(csv_text, tables), page])
    frames = {Path(name).stem: pandas.DataFrame(table) for name, table in zip(VALIDATION_TABLES, tables, strict=True)}
    return ValidationResult(folder, **frames, verdict="\n".join(found.verdict()))


def fit(
    measured: Tables,
    *,
    out: AnyPath | None = None,
    column: str | None = None,
    credit: str | None = None,
) -> "pandas.DataFrame":
    """Write a `top1_pred` fitted to measured subnets, and return its error on architectures left out of the fit."""
    tables = [measured_table(each) for each in several(measured)]
    path = chosen_file(optional_path(out), "predictor.json", [each.table.path for each in tables])
    names = [Path(each).name if isinstance(each, str | Path) else "a data frame" for each in several(measured)]
    predictor = predictor_fit.fit_predictor(*predictor_fit.measurements(tables, column), credit or ", ".join(names))
    write_document(path, predictor)
    log.info("Wrote %s, an estimate for %s.", path, predictor.domain)
    return pandas.DataFrame([check.model_dump() for check in predictor.checks])


def _write(folder: Path, names: Sequence[str], contents: Sequence[str]) -> None:
    with together(folder) as staged:
        for name, content in zip(names, contents, strict=True):
            write_file(staged / name, content)
    log.info("Report: %s (tables beside it)", folder / "report.html")
