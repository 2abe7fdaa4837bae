"""`search`, `resume`, `report` and `score`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from pydantic import Field

from archfront.api.command import command
from archfront.api.stored_run import RunArgument, RunOrFolder, TrustOption, reload
from archfront.problem.option_types import OptionalPath, Parsed, PathOrName, flag
from archfront.problem.options import (
    MAX_BUDGET,
    Duration,
    ExecutionOptions,
    ProblemOptions,
    RunOptions,
    SettingsFileOption,
)

if TYPE_CHECKING:
    from pathlib import Path

    import pandas

    from archfront.api.result import Result
    from archfront.tables.architectures import ArchitectureTable
    from archfront.tables.writer import Columns


class SearchOptions(SettingsFileOption, RunOptions, ExecutionOptions):
    """The options of `search`."""

    out: OptionalPath = flag("A new folder for the run; results/SPACE-NNN by default.", "DIR")


@command(SearchOptions)
def search(options: SearchOptions) -> "Result":
    """Search a space, and hand back a front, a report and a few winners.

    Notes:
        `objectives` and `maximize` may hold functions of a torch module. `space` may be a subclass of `Space`, an
        instance of one, or a function that returns either. `selector` may be a class, an instance or a function.

    Returns:
        The finished run.

    Example:
        >>> result = archfront.search(space="nb201", objectives=["avg_deg", "macs"], max={"params": "500k"})
        >>> result.front.head()
    """
    from archfront.api.result import Result
    from archfront.runs.driver import start_run

    run = start_run(RunOptions.taken_from(options), options.out, options)
    return Result.of(run, [options.space or "", options.selector, *options.user_code])


class ResumeOptions(TrustOption, ExecutionOptions):
    """The options of `resume`."""

    folder: RunOrFolder = Field(kw_only=False, description="The folder of a run.", title="DIR")
    budget: int | None = flag("Extend the run to this many evaluations.", "N", ge=1, le=MAX_BUDGET)
    time: Duration = flag("Train on until the run has had this time in all.", "50m")
    data: PathOrName = flag("Where the run's images are, if they were moved.", "DIR")


@command(ResumeOptions)
def resume(options: ResumeOptions) -> "Result":
    """Finish a run that was stopped, or extend one.

    Returns:
        The finished run.

    Example:
        >>> archfront.resume("results/ofa-001", budget=20_000)
    """
    from archfront.api.result import Result
    from archfront.runs.driver import resume_run

    folder, trusted = options.locate(options.folder)
    run = resume_run(folder, options.budget, options.time, options.data, trusted, options)
    reload(options.folder)
    return Result.of(run, trusted)


@command(RunArgument)
def report(options: RunArgument) -> "Result":
    """Write a run's report and tables again, from its store.

    Returns:
        The run.

    Example:
        >>> archfront.report("results/ofa-001").folder / "report.html"
    """
    from archfront.api.result import Result
    from archfront.reports.files import write_outputs
    from archfront.store.run import writing

    folder, trusted = TrustOption().locate(options.run)
    with writing(folder) as run:
        run.require_trials()
        write_outputs(run)
    return Result.of(run, trusted)


class ScoreOptions(SettingsFileOption, ProblemOptions, ExecutionOptions):
    """The options of `score`."""

    archs: Parsed["Iterable[str] | Path | pandas.DataFrame", Any] = Field(
        kw_only=False,
        description="A CSV with an architecture column, one architecture a line, or a net.config.",
        title="FILE",
    )


@command(ScoreOptions)
def score(options: ScoreOptions) -> "pandas.DataFrame":
    """Compute objectives for architectures, in their order. The space is detected from their notation.

    Notes:
        `archs` is one architecture's text, several, a data frame, or a file as a `Path`.

    Returns:
        A row for each architecture, with `arch` and a column for each objective.

    Example:
        >>> archfront.score(Path("archs.csv"), objectives="macs,params,avg_deg")
    """
    import pandas

    from archfront.tables.architectures import listed_architectures, read_architectures

    archs = options.archs
    file = listed_architectures([archs]) if isinstance(archs, str) else read_architectures(archs)
    return pandas.DataFrame(score_file(file, options))


def score_file(file: "ArchitectureTable", options: ScoreOptions) -> "Columns":
    """Score architectures into plain columns. The command prints those, since importing pandas takes longer."""
    from archfront.problem.score_table import score_table

    with options.executor() as executor:
        return score_table(ProblemOptions.taken_from(options), file, executor)
