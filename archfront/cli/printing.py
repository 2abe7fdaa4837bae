"""Results on standard output: CSV for programs, and a table for people."""

import sys
from typing import TYPE_CHECKING

from rich import box
from rich import table as rich_table
from rich.console import Console

from archfront.common.amounts import readable
from archfront.common.messages import console, log, printable

if TYPE_CHECKING:
    import pandas

    from archfront.api.result import Result
    from archfront.tables.writer import Columns

MAX_DRAWN_ROWS = 200


def print_table(columns: "Columns") -> None:
    """Draw a short table on a terminal, and otherwise write CSV."""
    from archfront.tables.writer import csv_text

    if sys.stdout.isatty() and len(next(iter(columns.values()))) <= MAX_DRAWN_ROWS:
        Console(markup=False, emoji=False, highlight=False).print(drawn(columns))
    else:
        _write(csv_text(columns))


def print_rows(rows: list[list[str]]) -> None:
    """Write rows of text as CSV."""
    from archfront.tables.writer import rows_csv_text

    _write(rows_csv_text(rows))


def _write(text: str) -> None:
    sys.stdout.buffer.write((printable(text) if sys.stdout.isatty() else text).encode())
    sys.stdout.flush()


def drawn(columns: "Columns") -> rich_table.Table:
    """Return columns as a table for the terminal."""
    table = rich_table.Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name, cells in columns.items():
        is_text = any(isinstance(cell, str) for cell in cells)
        table.add_column(printable(name), justify="left" if is_text else "right", overflow="fold")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*(printable(cell) if isinstance(cell, str) else readable(cell) for cell in row))
    return table


def print_frame(frame: "pandas.DataFrame") -> None:
    """Print a pandas data frame as a table."""
    print_table({str(name): frame[name].tolist() for name in frame})


def print_run(result: "Result") -> None:
    """Print a run's winners, and a summary on standard error."""
    from archfront.reports.tables import winners_table
    from archfront.reports.terminal import brief_winners, closing_lines

    run = result.stored
    if run.results.winners:
        print_table(brief_winners(run) if sys.stdout.isatty() else winners_table(run))
    console.print()
    for line in closing_lines(run):
        log.info("%s", line)
