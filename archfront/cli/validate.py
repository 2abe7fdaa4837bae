from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from archfront.cli import options as o
from archfront.cli.printing import print_table
from archfront.common.files import write_file
from archfront.common.messages import collected_notices, log
from archfront.tables.writer import csv_text

TABLES = ("correlations.csv", "between_scores.csv", "operation_bias.csv", "random_search.csv")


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
        Option(help="The scores; by default the five graph scores. params and macs are always added.", metavar="A,B,…"),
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
    table: o.Table = None,
    missing: o.Missing = None,
    workers: o.Workers = None,
    ray_address: o.RayAddress = None,
) -> None:
    """Measure how well training-free scores rank trained networks."""
    flags = o.given(locals(), "file", "out", "column", "sample", "watts")
    from archfront.common.folders import new_folder, refuse_overwriting
    from archfront.problem.settings import ProblemSettings, make_settings
    from archfront.studies.validation import validate_scores
    from archfront.studies.validation_report import validation_html
    from archfront.tables.architectures import read_architectures
    from archfront.tables.published import table_path

    refuse_overwriting(out, [*TABLES, "report.html"])
    settings, known = make_settings(ProblemSettings, **flags), read_architectures(table_path(file))
    index = known.accuracy_column(column)
    log.info("Accuracy is the column %r.", known.table.header[index])
    with collected_notices() as notices:
        result = validate_scores(settings, known, index, sample)
    contents = (
        result.correlations(),
        result.between_scores(),
        result.operation_bias(),
        result.random_search(watts, settings.seed),
    )
    tables, folder = dict(zip(TABLES, contents, strict=True)), out or new_folder("validate")
    for name, content in tables.items():
        write_file(folder / name, csv_text(content))
    write_file(
        folder / "report.html",
        validation_html(result, tables, f"Scores against {Path(file).name}", known.table.header[index], notices),
    )
    shown = ("score", "spearman", "kendall", "kendall_low", "kendall_high", "top10_kendall", "equal_macs_kendall")
    print_table({name: contents[0][name] for name in shown})
    log.info("Report: %s (tables beside it)", folder / "report.html")
