"""Results on standard output: CSV for programs, and a table for people."""

import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich import box
from rich.console import Console
from rich.table import Table

from archfront.common.amounts import readable
from archfront.common.messages import console, log, printable
from archfront.tables.writer import csv_text

if TYPE_CHECKING:
    from archfront.store.run import Run

Columns = Mapping[str, Sequence[Any]]

MAX_DRAWN_ROWS = 200


def print_table(columns: Columns) -> None:
    if sys.stdout.isatty() and len(next(iter(columns.values()))) <= MAX_DRAWN_ROWS:
        Console(markup=False, emoji=False, highlight=False).print(drawn(columns))
    else:
        write_out(csv_text(columns))


def write_out(text: str) -> None:
    sys.stdout.buffer.write((printable(text) if sys.stdout.isatty() else text).encode())
    sys.stdout.flush()


def drawn(columns: Columns) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True)
    for name, cells in columns.items():
        is_text = any(isinstance(cell, str) for cell in cells)
        table.add_column(printable(name), justify="left" if is_text else "right", overflow="fold")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*(printable(cell) if isinstance(cell, str) else readable(cell) for cell in row))
    return table


def print_run(run: "Run") -> None:
    """The winners, the hypervolume and where the files are."""
    from archfront.reports.cards import latency_status, network_figures, weights_origin
    from archfront.reports.run_page import shown_figures
    from archfront.reports.summary import summary, winners_table

    facts, winners = summary(run), run.results.winners
    if winners and sys.stdout.isatty():
        figures = [network_figures(run, arch) for arch in winners]
        columns: dict[str, list[Any]] = {"#": list(range(1, len(winners) + 1))}
        for name, about in shown_figures(figures).items():
            values = [known[name].value if name in known else None for known in figures]
            if not name.endswith(("_counted", "resident_bytes")) and any(value is not None for value in values):
                title = name.removesuffix("_measured") + f" {about.unit}" * bool(
                    about.unit and not name.endswith("_ms")
                )
                columns[f"{title}\n{about.kind}"] = values
        print_table(columns)
    elif winners:
        print_table(winners_table(run))
    console.print()
    for name in run.latencies:
        if unverified := [arch for arch in winners if name not in run.results.timed.get(arch, {})]:
            log.info("%s is %s.", name, latency_status(run, unverified[0], name))
    if "top1_w10" in run.names:
        log.info("top1_w10 is an unvalidated ranking, not these networks' accuracy.")
    for reason, count in list(facts["failures"].items())[:3]:
        log.warning("%d of %d trials failed: %s", count, facts["evaluations"], reason)
    exactness = "exact" if facts["hypervolume_exact"] else "estimated"
    log.info(
        "Hypervolume %.4f (%s): %d of %d networks on the front, in %.0f s.",
        facts["hypervolume"],
        exactness,
        facts["front_size"],
        facts["evaluations"],
        facts["seconds"],
    )
    if "measured_hypervolume" in facts:
        log.info(
            "Hypervolume of the measured winners %.4f, in %s.",
            facts["measured_hypervolume"],
            ", ".join(facts["measured_hypervolume_scale"]),
        )
    log.info("Report: %s (tables beside it)", run.folder / "report.html")
    if winners:
        log.info(
            "Winners: %s (weights: %s)",
            run.folder / "winners" / "winner-N.onnx",
            "; ".join(dict.fromkeys(weights_origin(run, arch) for arch in winners)),
        )
