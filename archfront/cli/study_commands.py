"""The commands for researchers."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import archfront
from archfront.cli import options as o
from archfront.cli.printing import print_frame, write_out
from archfront.common.files import validated
from archfront.common.messages import log
from archfront.evolution.selectors import catalogue
from archfront.research import points
from archfront.tables.points import read_points
from archfront.tables.writer import rows_csv_text

COMPARED = (
    "objectives",
    "selector",
    "hypervolume",
    "hypervolume_gap",
    "final_hypervolume",
    "seconds",
    "p_holm",
    "verdict",
)
VALIDATED = ["score", "spearman", "kendall", "kendall_low", "kendall_high", "top10_kendall", "equal_macs_kendall"]

ColumnNames = Annotated[
    list[str] | None, Option(help="The columns to use; by default every column of numbers.", metavar="A,B,…")
]
Front = Annotated[Path, Option(help="The reference front: a table with the same columns.", metavar="FILE")]


def compare(
    out: Annotated[
        Path | None,
        Option(help="The folder; results/compare-NNN by default. Its finished runs are kept.", metavar="DIR"),
    ] = None,
    problem: Annotated[
        str | None,
        Option(help="In place of a space: dtlz1 to dtlz7, wfg1 to wfg9, or the paper's `uniform`.", metavar="NAME"),
    ] = None,
    selectors: Annotated[
        list[str] | None,
        Option(
            help="Ours (all by default), your module:Class, pymoo:nsga2, pymoo:moead, pymoo:sms, pymoo:rvea, "
            "optuna:tpe or optuna:gp.",
            metavar="A,B,…",
        ),
    ] = None,
    counts: Annotated[
        list[str] | None,
        Option(help="Numbers of objectives. A space uses the first so many of --objectives.", metavar="N,…"),
    ] = None,
    seeds: Annotated[int | None, Option(help="How many seeds; 15 by default.", metavar="N")] = None,
    seed: Annotated[int | None, Option(help="The first seed; 0 by default.", metavar="N")] = None,
    budget: Annotated[
        int | None, Option(help="Evaluations in each run; 30 generations by default, and at least 15.", metavar="N")
    ] = None,
    population: Annotated[int | None, Option(help="40 by default.", metavar="N")] = None,
    ablation: Annotated[bool, Option(help="Also run A* over α, p and both readings of its diversity term.")] = True,
    screen: Annotated[
        str | None,
        Option(
            help="One screen for every selector: none, gain, gp, ridge or rbf. By default only hv has one.",
            metavar="NAME",
        ),
    ] = None,
    ref: Annotated[
        str | None,
        Option(
            help="The reference point, in the objectives' own units; 1.1 on their scale by default.", metavar="A,B,…"
        ),
    ] = None,
    figures: Annotated[str, Option(help="The format of the files in figures/.", metavar="pdf|svg|none")] = "pdf",
    space: o.Space = None,
    objectives: o.Objectives = None,
    max: o.Max = None,
    min: o.Min = None,
    resolution: o.Resolution = None,
    width: o.Width = None,
    device_profile: o.DeviceProfile = None,
    range: o.Range = None,
    data: o.Data = None,
    imagenet: o.ImageNet = None,
    table: o.Tables = None,
    maximize: o.Maximize = None,
    missing: o.Missing = None,
    workers: o.Workers = None,
    ray_address: o.RayAddress = None,
) -> None:
    """Compare selectors over seeds and numbers of objectives, on equal budgets and one scale."""
    summary = archfront.compare(**o.given(locals())).summary
    print_frame(summary[[name for name in summary if name in COMPARED]])


def select(
    file: Annotated[Path, Argument(help="Any table of numbers.")],
    keep: Annotated[int, Option(help="How many rows to keep.", metavar="N", min=1, max=5000)],
    objectives: ColumnNames = None,
    maximize: o.Maximize = None,
    selector: o.Selector = None,
    alpha: o.Alpha = None,
    p: o.Norm = None,
    diversity: o.Diversity = None,
    greedy: o.Greedy = None,
    seed: Annotated[int, Option(min=0, rich_help_panel=o.HOW)] = 0,
) -> None:
    """Keep some rows of a table, as a selector would. They stay in the file's order."""
    flags = o.given(locals(), "file", "keep", "objectives", "maximize", "seed")
    choose = validated(catalogue.SelectorSettings, flags).make_selector(seed)
    # Not through a frame, so that each kept cell stays as the file has it.
    table = read_points(file, objectives or (), maximize or ())
    write_out(rows_csv_text([table.table.header, *map(table.cells, points.kept_points(table, keep, choose))]))


def hypervolume(
    file: Annotated[Path, Argument(help="Any table of numbers.")],
    ref: Annotated[str, Option(help="The reference point, in the table's own units and signs.", metavar="A,B,…")],
    objectives: ColumnNames = None,
    maximize: o.Maximize = None,
) -> None:
    """The hypervolume of a table's rows: exact where that is quick, and otherwise estimated."""
    print(archfront.hypervolume(file, ref=ref, objectives=objectives, maximize=maximize))


def igd_plus(
    file: Annotated[Path, Argument(help="Any table of numbers.")],
    front: Front,
    objectives: ColumnNames = None,
    maximize: o.Maximize = None,
) -> None:
    """IGD+: the mean distance from a reference front to what a table's rows dominate."""
    print(archfront.igd_plus(file, front=front, objectives=objectives, maximize=maximize))


def epsilon(
    file: Annotated[Path, Argument(help="Any table of numbers.")],
    front: Front,
    objectives: ColumnNames = None,
    maximize: o.Maximize = None,
) -> None:
    """Additive epsilon: how much a table's rows must improve in every objective to cover a reference front."""
    print(archfront.epsilon(file, front=front, objectives=objectives, maximize=maximize))


def attainment(
    files: Annotated[list[Path], Argument(help="A table of two or three objectives for each run.")],
    by: Annotated[str | None, Option(help="The column that tells runs apart within a table.", metavar="COLUMN")] = None,
    percentiles: Annotated[
        str | None, Option(help="Shares of the runs; 0,50,100 (best, median, worst) by default.", metavar="P,…")
    ] = None,
    objectives: ColumnNames = None,
    maximize: o.Maximize = None,
) -> None:
    """Attainment surfaces: the corners of what a share of several runs reaches."""
    print_frame(archfront.attainment(files, by=by, percentiles=percentiles, objectives=objectives, maximize=maximize))


def validate(
    file: Annotated[
        str, Argument(help="A table of architectures with accuracies, NDS's JSON, or a published table's name.")
    ],
    out: Annotated[Path | None, Option(help="A new folder; results/validate-NNN by default.", metavar="DIR")] = None,
    column: Annotated[
        str | None, Option(help="The accuracy column, if its name does not tell.", metavar="NAME")
    ] = None,
    objectives: Annotated[
        list[str] | None,
        Option(help="The scores; by default those that need no network. params and macs are added.", metavar="A,B,…"),
    ] = None,
    maximize: Annotated[
        list[str] | None, Option(help="Your own scores, or --column, of which more is better.", metavar="A,B,…")
    ] = None,
    minimize: Annotated[
        list[str] | None, Option(help="Your own scores, or --column, of which less is better.", metavar="A,B,…")
    ] = None,
    sample: Annotated[
        int | None, Option(help="Use this many architectures, drawn by --seed.", metavar="N", min=1)
    ] = None,
    watts: Annotated[
        float | None, Option(help="This machine's power, for the energy of a random search.", metavar="W", min=0)
    ] = None,
    space: o.Space = None,
    resolution: o.Resolution = None,
    classes: o.Classes = None,
    stem: o.Stem = None,
    surrogate: o.Surrogate = None,
    threshold: o.Threshold = None,
    predictor: o.Predictor = None,
    seed: o.Seed = None,
    data: o.Data = None,
    imagenet: o.ImageNet = None,
    table: o.Tables = None,
    missing: o.Missing = None,
    workers: o.Workers = None,
    ray_address: o.RayAddress = None,
) -> None:
    """Measure how well training-free scores rank trained networks."""
    found = archfront.validate(file, **o.given(locals(), "file"))
    print_frame(found.correlations[VALIDATED])
    for line in found.verdict.splitlines():
        log.info("%s", line)


def graph(
    targets: Annotated[
        list[str] | None, Argument(help="Architectures, files of them, timm:NAME, or module:name for a torch model.")
    ] = None,
    out: Annotated[Path | None, Option(help="A new folder; results/graph-NNN by default.", metavar="DIR")] = None,
    extremes: Annotated[bool, Option("--extremes", help="Show the best and the worst of --space.")] = False,
    by: Annotated[
        str, Option(help="The graph score by which --extremes are best and worst.", metavar="NAME")
    ] = "avg_deg",
    graphml: Annotated[bool, Option(help="Write GraphML, which takes 40 bytes an edge: 760 MB for ResNet-50.")] = True,
    space: o.Space = None,
    resolution: o.Resolution = None,
    stem: o.Stem = None,
    surrogate: o.Surrogate = None,
    threshold: o.Threshold = None,
    seed: o.Seed = None,
) -> None:
    """Convert networks with NASGraph's literal algorithm: GraphML, properties, and a picture of them side by side."""
    print_frame(archfront.graph(**o.given(locals())).properties)


def fit(
    files: Annotated[list[str], Argument(help="Tables of OFA subnets with their measured top-1, in percent.")],
    out: Annotated[
        Path | None, Option(help="The predictor to write, for --predictor; predictor.json by default.", metavar="FILE")
    ] = None,
    column: Annotated[
        str | None, Option(help="The accuracy column, if its name does not tell.", metavar="NAME")
    ] = None,
    credit: Annotated[str | None, Option(help="Who measured the networks. Reports show it.", metavar="TEXT")] = None,
) -> None:
    """Fit top1_pred to measured subnets, and show its error on architectures left out of the fit."""
    print_frame(archfront.fit(files, out=out, column=column, credit=credit))
