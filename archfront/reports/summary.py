"""A run as tables, and as the facts of summary.json."""

from collections import Counter
from typing import Any

import numpy as np

from archfront.evolution.arrays import Indexes
from archfront.evolution.goal import Goal
from archfront.evolution.hypervolume import REFERENCE, hypervolume
from archfront.problem.scale import on_scale
from archfront.reports.cards import latency_status, network_figures, weights_origin, winner_file
from archfront.store.front import is_cost, judge_of
from archfront.store.run import Run

SUMMARY_VERSION = 1
CURVE_POINTS = 20

Table = dict[str, list[Any]]


def front_table(run: Run) -> Table:
    return _table(run, run.front, len(run.goal.signs))


def trials_table(run: Run) -> Table:
    """Columns for constraints and failures follow only in a run that has them."""
    table = _table(run, np.arange(len(run.trials.archs)), len(run.names))
    if run.settings.max or run.settings.min:
        _add(table, "feasible", np.isin(np.arange(len(run.trials.archs)), run.feasible).tolist())
    if any(run.trials.errors):
        _add(table, "error", run.trials.errors)
    return table


def winners_table(run: Run) -> Table:
    archs = run.results.winners
    figures = [network_figures(run, arch) for arch in archs]
    names = dict.fromkeys([*run.names, *(name for known in figures for name in known)])
    table: Table = {"arch": archs} | {
        name: [known[name].value if name in known else None for known in figures] for name in names
    }
    for name in run.latencies if archs else ():
        _add(table, f"{name}_status", [latency_status(run, arch, name) for arch in archs])
    if archs:
        _add(table, "weights", [weights_origin(run, arch) for arch in archs])
        _add(table, "file", [winner_file(number + 1) for number in range(len(archs))])
    return table


def summary(run: Run) -> dict[str, Any]:
    failures = Counter(filter(None, run.trials.errors))
    return {
        "version": SUMMARY_VERSION,
        "finished": run.results.finished,
        "space": run.settings.space,
        "selector": run.settings.selector,
        "seed": run.settings.seed,
        "evaluations": len(run.trials.archs),
        "feasible": len(run.feasible),
        "failed": failures.total(),
        "failures": dict(failures.most_common(20)),
        "front_size": len(run.front),
        "hypervolume": run.hypervolume.value,
        "hypervolume_exact": run.hypervolume.exact,
        "hypervolume_reference": [REFERENCE] * len(run.plan.scale),
        "hypervolume_scale": dict(zip(run.names, run.plan.scale, strict=False)),
        **_measured_hypervolume(run),
        "iterations": [iteration.model_dump() for iteration in run.results.iterations],
        "seconds": run.results.seconds,
        "objectives": [about.model_dump() for about in run.plan.columns[: len(run.plan.scale)]],
        "winners_by": run.names[judge_of(run)],
        "baselines": [baseline.model_dump() for baseline in run.results.baselines],
        "notices": run.plan.notices,
        "settings": run.settings.model_dump(mode="json", exclude_none=True),
        "versions": run.plan.versions,
    }


def hypervolume_curve(run: Run) -> list[tuple[int, float]]:
    if run.results.iterations:
        return [(iteration.evaluations, iteration.hypervolume) for iteration in run.results.iterations]
    total = len(run.trials.archs)
    scaled = on_scale(run.trials.values[run.feasible], run.goal, run.plan.scale)
    ends = np.unique(np.geomspace(min(total, run.settings.population or 1), total, CURVE_POINTS).round()).astype(int)
    curve = [(int(end), hypervolume(scaled[run.feasible < end], effort=1 / 16).value) for end in ends[:-1]]
    return [*curve, (total, run.hypervolume.value)]


def _measured_hypervolume(run: Run) -> dict[str, Any]:
    """Of the networks with a test accuracy, in that and in the costs that are counted or measured."""
    figures = [network_figures(run, arch) for arch in run.results.trained if arch in run.row_of]
    if not figures:
        return {}
    scale, columns = {"top1": (0.0, 100.0)}, [[known["top1"].value for known in figures]]
    for name, ends in zip(run.names, run.plan.scale, strict=False):
        values = [known[f"{name}_measured" if name in run.latencies else name].value for known in figures]
        if is_cost(run, name) and None not in values:
            scale[name] = ends
            columns.append(values)
    goal = Goal([-1, *[1] * (len(scale) - 1)])
    volume = hypervolume(on_scale(np.array(columns, dtype=float).T, goal, list(scale.values())))
    return {
        "measured_hypervolume": volume.value,
        "measured_hypervolume_exact": volume.exact,
        "measured_hypervolume_scale": scale,
    }


def _table(run: Run, rows: Indexes, columns: int) -> Table:
    table: Table = {"arch": [run.trials.archs[row] for row in rows]}
    for about, values in zip(run.plan.columns[:columns], run.trials.values[rows].T, strict=False):
        table[about.name] = about.written(values)
    return table


def _add(table: Table, name: str, values: list[Any]) -> None:
    """A user's column keeps its name, and ours steps aside."""
    while name in table:
        name += "_"
    table[name] = values
