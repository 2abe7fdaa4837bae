from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from archfront.cli import options as o
from archfront.cli.printing import write_out
from archfront.common.files import validated
from archfront.common.messages import log
from archfront.tables.points import read_points
from archfront.tables.writer import rows_csv_text

Columns = Annotated[
    list[str] | None, Option(help="The columns to use; by default every column of numbers.", metavar="A,B,…")
]


def select(
    file: Annotated[Path, Argument(help="Any table of numbers, with a header.")],
    keep: Annotated[int, Option(help="How many rows to keep.", metavar="N", min=1, max=5000)],
    objectives: Columns = None,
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
    from archfront.evolution.selectors.catalogue import SelectorSettings

    choose = validated(SelectorSettings, flags).make_selector(seed)
    points = read_points(file, objectives or (), maximize or ())
    log.info(
        "Selecting on %s.",
        ", ".join(
            f"{name} ({'max' if sign < 0 else 'min'})" for name, sign in zip(points.names, points.signs, strict=True)
        ),
    )
    kept = sorted(choose(points.costs, keep)) if keep < len(points.costs) else range(len(points.costs))
    write_out(rows_csv_text([points.table.header, *map(points.cells, kept)]))
