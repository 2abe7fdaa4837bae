"""`compare`, `validate` and `fit`."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from archfront.api.command import command
from archfront.common.files import write_document, write_file
from archfront.common.folders import new_folder, output_file, refuse_overwriting
from archfront.common.messages import collected_notices, log
from archfront.common.staging import together
from archfront.problem.option_types import AnyTable, ObjectiveNames, OneOrMore, OptionalPath, Options, Parsed, flag
from archfront.problem.options import ExecutionOptions, ProblemOptions, ScoringOptions
from archfront.research.options import ComparisonOptions

if TYPE_CHECKING:
    import pandas

    from archfront.tables.architectures import ArchitectureTable

VALIDATION_TABLES = ("correlations", "between_scores", "operation_bias", "random_search", "against_params")


class CompareOptions(ComparisonOptions, ExecutionOptions):
    """The options of `compare`."""

    out: OptionalPath = flag("The folder; results/compare-NNN by default. Its finished runs are kept.", "DIR")
    figures: Literal["pdf", "svg", "none"] = flag(
        "The format of the files in figures/; pdf by default.", "pdf|svg|none", default="pdf"
    )


@dataclass(frozen=True, eq=False)
class ComparisonResult:
    """What `compare` wrote. Each data frame is the CSV file of the same name."""

    folder: Path
    runs: "pandas.DataFrame"
    summary: "pandas.DataFrame"
    pairs: "pandas.DataFrame"
    verdict: str
    """Who won at each number of objectives, or that the seeds are too few."""
    iterations: "pandas.DataFrame | None" = None
    """On images: each selector's hypervolume and its predictor's Spearman, by iteration."""
    winners: "pandas.DataFrame | None" = None
    """On images: the trained winners of each run."""

    @property
    def trials(self) -> "pandas.DataFrame":
        """Every evaluation of every run, as in trials.csv."""
        import pandas

        return pandas.read_csv(self.folder / "trials.csv")


@command(CompareOptions)
def compare(options: CompareOptions) -> ComparisonResult:
    """Compare selectors over seeds and numbers of objectives, on equal budgets and one scale.

    Notes:
        `selectors` may hold your own, pymoo's algorithms and Optuna's samplers, as classes or instances. A mapping
        gives them labels.

    Returns:
        The `folder`, the tables `runs`, `summary`, `pairs` and `trials`, and the `verdict`. On images, also
        `iterations` and `winners`.

    Example:
        >>> archfront.compare(problem="dtlz2", counts=[4, 6], selectors=["nsga3", MySelector], seeds=8).verdict
    """
    import pandas

    from archfront.research.comparison_files import write_comparison
    from archfront.research.preparation import prepare_comparison
    from archfront.research.runner import run_comparison
    from archfront.research.verdicts import verdict_at

    refuse_overwriting(options.out, ())
    comparison = prepare_comparison(ComparisonOptions.taken_from(options))
    folder = options.out or new_folder("compare")
    run_comparison(comparison, folder, options)
    verdicts = [verdict_at(comparison, count) for count in comparison.options.counts]
    tables = write_comparison(comparison, verdicts, options.figures)
    for verdict in verdicts:
        log.log(logging.INFO if verdict.has_enough_seeds or not verdict.pairs else logging.WARNING, "%s", verdict)
    log.info("Report: %s (tables beside it, as CSV and LaTeX)", folder / "report.html")
    frames = {name: pandas.DataFrame(table) for name, table in tables.items()}
    return ComparisonResult(folder, verdict="\n".join(map(str, verdicts)), **frames)


class AccuracyColumn(Options):
    """The option that names a table's accuracy column."""

    column: str | None = flag("The accuracy column, if its name does not tell.", "NAME")


class ValidateOptions(AccuracyColumn, ScoringOptions, ExecutionOptions):
    """The options of `validate`."""

    measured: Parsed[AnyTable, Any] = Field(
        kw_only=False,
        description="A table of architectures with accuracies, NDS's JSON, or a published table's name.",
        title="FILE",
    )
    out: OptionalPath = flag("A new folder; results/validate-NNN by default.", "DIR")
    minimize: ObjectiveNames = flag("Your own scores, or --column, of which less is better.", "A,B,…", default=())
    sample: int | None = flag("Use this many architectures, drawn by --seed.", "N", ge=1)
    watts: float | None = flag("This machine's power, for the energy of a random search.", "W", ge=0)


@dataclass(frozen=True, eq=False)
class ValidationResult:
    """What `validate` wrote. Each data frame is the CSV file of the same name."""

    folder: Path
    correlations: "pandas.DataFrame"
    between_scores: "pandas.DataFrame"
    operation_bias: "pandas.DataFrame"
    random_search: "pandas.DataFrame"
    against_params: "pandas.DataFrame"
    verdict: str


@command(ValidateOptions)
def validate(options: ValidateOptions) -> ValidationResult:
    """Measure how well training-free scores rank trained networks.

    `--objectives` names the scores; by default those that need no network. params and macs are always added.
    `--maximize` and `--minimize` say which way your own scores point, and the accuracy's `--column`.

    Returns:
        The `folder`, the `correlations` and four further tables, and the `verdict`.

    Example:
        >>> archfront.validate("nb201-cifar100", objectives=["avg_deg", "graph_score"]).correlations
    """
    import pandas

    from archfront.research.validation import validate_scores
    from archfront.research.validation_report import validation_html
    from archfront.tables.writer import csv_text

    files = [f"{name}.csv" for name in VALIDATION_TABLES]
    refuse_overwriting(options.out, [*files, "report.html"])
    known = _read_measured(options.measured)
    column = known.accuracy_column(options.column)
    title = known.table.header[column]
    log.info("Accuracy is the column %r.", title)
    with collected_notices() as notices, options.executor() as executor:
        given = ProblemOptions.taken_from(options)
        found = validate_scores(given, known, column, options.sample, options.minimize, executor)
    tables = [
        found.correlations(),
        found.between_scores(),
        found.operation_bias(),
        found.random_search(options.watts, options.seed),
        found.against_params(),
    ]
    by_file, folder = dict(zip(files, tables, strict=True)), options.out or new_folder("validate")
    page = validation_html(found, by_file, f"Scores against {_source_name(options.measured)}", title, notices)
    with together(folder) as staged:
        for file, table in by_file.items():
            write_file(staged / file, csv_text(table))
        write_file(staged / "report.html", page)
    log.info("Report: %s (tables beside it)", folder / "report.html")
    frames = dict(zip(VALIDATION_TABLES, map(pandas.DataFrame, tables), strict=True))
    return ValidationResult(folder, **frames, verdict="\n".join(found.verdict()))


class FitOptions(AccuracyColumn):
    """The options of `fit`."""

    measured: Parsed["AnyTable | Sequence[AnyTable]", Annotated[list[Any], OneOrMore]] = Field(
        kw_only=False, description="Tables of OFA subnets with their measured top-1, in percent.", title="FILES"
    )
    out: OptionalPath = flag("The predictor to write, for --predictor; predictor.json by default.", "FILE")
    credit: str | None = flag("Who measured the networks. Reports show it.", "TEXT")


@command(FitOptions)
def fit(options: FitOptions) -> "pandas.DataFrame":
    """Fit top1_pred to measured subnets, and show its error on architectures left out of the fit.

    Returns:
        The errors of the cross-validation.

    Example:
        >>> archfront.fit("measured.csv", out="mine.json")
        >>> archfront.search(predictor="mine.json")
    """
    import pandas

    from archfront.objectives.predictor_fit import fit_predictor, measurements

    tables = list(map(_read_measured, options.measured))
    path = output_file(options.out, "predictor.json", [each.table.path for each in tables])
    credit = options.credit or ", ".join(map(_source_name, options.measured))
    predictor = fit_predictor(*measurements(tables, options.column), credit)
    write_document(path, predictor)
    log.info("Wrote %s, an estimate for %s.", path, predictor.domain)
    return pandas.DataFrame([check.model_dump() for check in predictor.checks])


def _read_measured(table: AnyTable) -> "ArchitectureTable":
    """Read a data frame, a file, or a published table by its name."""
    from archfront.tables.architectures import read_architectures
    from archfront.tables.published import table_path

    return read_architectures(table_path(table) if isinstance(table, str | Path) else table)


def _source_name(table: AnyTable) -> str:
    return Path(table).name if isinstance(table, str | Path) else "a data frame"
