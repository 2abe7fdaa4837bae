"""The commands that search and score."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import archfront
from archfront.cli import options as o
from archfront.cli.printing import print_run, print_table
from archfront.problem import score_table
from archfront.problem import settings as problem_settings
from archfront.tables.architectures import read_architectures
from archfront.tables.published import table_path


def search(
    out: Annotated[
        str | None, Option(help="A new folder for the run; results/SPACE-NNN by default.", metavar="DIR")
    ] = None,
    settings: Annotated[
        Path | None, Option(help="A TOML file of any of these flags. Flags override it.", metavar="FILE")
    ] = None,
    start_from: Annotated[
        list[str] | None,
        Option(
            help="A run or a table whose trials come first, outside the budget. Repeatable.", metavar="RUN_OR_TABLE"
        ),
    ] = None,
    winners: Annotated[
        int | None,
        Option(help="How many networks to build, time and export; 5 by default, or 8 if pretrained.", metavar="N"),
    ] = None,
    by: Annotated[str | None, Option(help="The objective that picks the winners.", metavar="NAME")] = None,
    space: o.Space = None,
    objectives: o.Objectives = None,
    max: o.Max = None,
    min: o.Min = None,
    resolution: o.Resolution = None,
    channels: o.Channels = None,
    width: o.Width = None,
    device_profile: o.DeviceProfile = None,
    precision: o.Precision = None,
    runtime: o.Runtime = None,
    classes: o.Classes = None,
    stem: o.Stem = None,
    surrogate: o.Surrogate = None,
    threshold: o.Threshold = None,
    predictor: o.Predictor = None,
    range: o.Range = None,
    budget: Annotated[
        int | None,
        Option(
            help="Distinct architectures to evaluate: 10,000, or 80 if an objective is expensive.",
            metavar="N",
            rich_help_panel=o.HOW,
        ),
    ] = None,
    population: Annotated[
        int | None,
        Option(
            help="100, down to 20 on a small budget, or 16 if an objective is expensive.",
            metavar="N",
            rich_help_panel=o.HOW,
        ),
    ] = None,
    iterations: Annotated[
        int | None, Option(help="Sets the budget to this many generations.", metavar="N", rich_help_panel=o.HOW)
    ] = None,
    selector: o.Selector = None,
    screen: Annotated[
        str | None,
        Option(
            help="What screens proposals: auto, none, gain, or a predictor (gp, ridge, rbf).",
            metavar="NAME",
            rich_help_panel=o.HOW,
        ),
    ] = None,
    alpha: o.Alpha = None,
    p: o.Norm = None,
    diversity: o.Diversity = None,
    greedy: o.Greedy = None,
    seed: o.Seed = None,
    data: o.Data = None,
    imagenet: o.ImageNet = None,
    weights: o.Weights = None,
    epochs: o.Epochs = None,
    mirror: o.Mirror = None,
    table: o.Tables = None,
    maximize: o.Maximize = None,
    missing: o.Missing = None,
    workers: o.Workers = None,
    ray_address: o.RayAddress = None,
) -> None:
    """Search a space, and hand back a front, a report and a few winners."""
    print_run(archfront.search(**o.given(locals())))


def resume(
    folder: o.RunFolder,
    budget: Annotated[int | None, Option(help="Extend the run to this many evaluations.", metavar="N", min=1)] = None,
    data: o.MovedData = None,
    trust: o.Trust = None,
    workers: o.Workers = None,
    ray_address: o.RayAddress = None,
) -> None:
    """Finish a run that was stopped, or extend one."""
    print_run(archfront.resume(**o.given(locals())))


def report(folder: o.RunFolder) -> None:
    """Write a run's report and tables again, from its store."""
    print_run(archfront.report(folder))


def score(
    file: Annotated[str, Argument(help="A CSV with an architecture column, one architecture a line, or a net.config.")],
    space: o.Space = None,
    objectives: o.Objectives = None,
    device_profile: o.DeviceProfile = None,
    precision: o.Precision = None,
    runtime: o.Runtime = None,
    resolution: o.Resolution = None,
    classes: o.Classes = None,
    stem: o.Stem = None,
    surrogate: o.Surrogate = None,
    threshold: o.Threshold = None,
    predictor: o.Predictor = None,
    seed: o.Seed = None,
    data: o.Data = None,
    imagenet: o.ImageNet = None,
    weights: o.Weights = None,
    epochs: o.Epochs = None,
    mirror: o.Mirror = None,
    table: o.Tables = None,
    maximize: o.Maximize = None,
    missing: o.Missing = None,
    workers: o.Workers = None,
    ray_address: o.RayAddress = None,
) -> None:
    """Compute objectives for a file's architectures, in its order. Their spelling tells the space."""
    # As plain columns: importing pandas would take longer than scoring thousands.
    chosen = problem_settings.make_settings(problem_settings.ProblemSettings, **o.given(locals(), "file"))
    print_table(score_table.score_table(chosen, read_architectures(table_path(file))))
