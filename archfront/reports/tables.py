"""A run's trials, front and winners as tables."""

from typing import Any

import numpy as np

from archfront.evolution.arrays import Indexes
from archfront.reports.cards import figure_spreads, latency_status, network_figures, weights_origin, winner_file
from archfront.store.run import StoredRun
from archfront.tables.writer import Columns


def front_table(run: StoredRun) -> Columns:
    """Return the columns of front.csv: the feasible non-dominated trials."""
    return _table(run, run.front, len(run.goal.signs))


def trials_table(run: StoredRun) -> Columns:
    """Return the columns of trials.csv. `feasible`, `error` and `source` appear only where they apply."""
    table = _table(run, np.arange(len(run.trials.archs)), len(run.names))
    if run.config.max or run.config.min:
        _add(table, "feasible", np.isin(np.arange(len(run.trials.archs)), run.feasible).tolist())
    if any(run.trials.errors):
        _add(table, "error", run.trials.errors)
    if run.start.reused:
        sources = [source.name for source in run.start.sources for _ in range(source.trials)]
        _add(table, "source", sources + [""] * (len(run.trials.archs) - len(sources)))
    return table


def winners_table(run: StoredRun) -> Columns:
    """Return the columns of winners.csv: each winner's figures, weights and file."""
    archs = run.results.winners
    figures = [network_figures(run, arch) for arch in archs]
    names = dict.fromkeys([*run.names, *(name for known in figures for name in known)])
    table: Columns = {"arch": archs} | {
        name: [known[name].value if name in known else None for known in figures] for name in names
    }
    for name in run.latencies if archs else ():
        _add(table, f"{name}_status", [latency_status(run, arch, name) for arch in archs])
    if archs:
        _add(table, "weights", [weights_origin(run, arch) for arch in archs])
        _add(table, "file", [winner_file(run, number + 1) for number in range(len(archs))])
    spreads = [figure_spreads(run, arch) for arch in archs]
    for name in dict.fromkeys(name for known in spreads for name in known):
        _add(table, f"{name.removesuffix('_measured')}_spread", [known.get(name) for known in spreads])
    return table


def _table(run: StoredRun, rows: Indexes, columns: int) -> Columns:
    table: Columns = {"arch": [run.trials.archs[row] for row in rows]}
    for info, values in zip(run.plan.columns[:columns], run.trials.values[rows].T, strict=False):
        table[info.name] = info.for_table(values)
    return table


def _add(table: Columns, name: str, values: list[Any]) -> None:
    """Add a column, with underscores after its name if one of the user's columns has that name."""
    while name in table:
        name += "_"
    table[name] = values
