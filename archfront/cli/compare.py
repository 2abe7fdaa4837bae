from pathlib import Path
from typing import Annotated

from typer import Option

from archfront.cli import options as o
from archfront.cli.printing import print_table
from archfront.common.files import write_file
from archfront.common.messages import log
from archfront.tables.writer import csv_text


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
        list[str] | None, Option(help="All by default. Each is tested against the first.", metavar="A,B,…")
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
    space: o.Space = None,
    objectives: o.Objectives = None,
    max: o.Max = None,
    min: o.Min = None,
    resolution: o.Resolution = None,
    width: o.Width = None,
    device_profile: o.DeviceProfile = None,
    range: o.Range = None,
    data: o.Data = None,
    table: o.Table = None,
    maximize: o.Maximize = None,
    missing: o.Missing = None,
    workers: o.Workers = None,
    ray_address: o.RayAddress = None,
) -> None:
    """Compare selectors over seeds and numbers of objectives, on equal budgets and one scale."""
    flags = o.given(locals(), "out")
    from archfront.common.folders import new_folder, refuse_overwriting
    from archfront.problem.settings import make_settings
    from archfront.studies.comparison import OUTPUTS, CompareSettings, prepare_comparison, run_comparison
    from archfront.studies.comparison_report import comparison_html
    from archfront.studies.comparison_tables import as_columns, run_rows, summary_rows

    refuse_overwriting(out, ())
    comparison = prepare_comparison(make_settings(CompareSettings, **flags))
    run_comparison(comparison, folder := out or new_folder("compare"))
    summary = summary_rows(comparison)
    contents = (
        csv_text(as_columns(run_rows(comparison))),
        csv_text(as_columns(summary)),
        comparison_html(comparison, summary),
    )
    for name, content in zip(OUTPUTS, contents, strict=True):
        write_file(folder / name, content)
    shown = (
        "objectives",
        "selector",
        "hypervolume",
        "hypervolume_gap",
        "final_hypervolume",
        "seconds",
        "p_holm",
        "verdict",
    )
    print_table({name: column for name, column in as_columns(summary).items() if name in shown})
    log.info("Report: %s (tables beside it)", folder / "report.html")
