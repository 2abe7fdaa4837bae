"""The content of a run's summary.json."""

from collections import Counter
from typing import Any

import numpy as np

from archfront.evolution.goal import Goal
from archfront.evolution.hypervolume import REFERENCE, hypervolume
from archfront.problem.scale import on_scale
from archfront.reports.cards import network_figures
from archfront.reports.recommendation import recommended_winner
from archfront.reports.verdict import first_verdict, int8_verdict
from archfront.store.ranking import is_cost, quality_column
from archfront.store.run import StoredRun

SUMMARY_VERSION = 1
CURVE_POINTS = 20


def summary(run: StoredRun) -> dict[str, Any]:
    """Return a run's counts, hypervolume, verdict, options and library versions."""
    failures = Counter(filter(None, run.trials.errors))
    return {
        "version": SUMMARY_VERSION,
        "finished": run.results.finished,
        "space": run.config.space,
        "selector": run.config.selector,
        "seed": run.config.seed,
        "evaluations": len(run.trials.archs),
        **({"reused": run.start.reused} if run.start.reused else {}),
        **({"pending": len(run.study.pending)} if run.study else {}),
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
        "objectives": [info.model_dump() for info in run.plan.columns[: len(run.plan.scale)]],
        "recommended": recommended_winner(run),
        "winners_by": run.names[quality_column(run)],
        "baselines": [baseline.model_dump() for baseline in run.results.baselines],
        **({"verdict": sentence} if (sentence := first_verdict(run)) else {}),
        **({"int8": sentence} if (sentence := int8_verdict(run)) else {}),
        **({"teacher": run.results.teacher.model_dump()} if run.results.teacher else {}),
        "notices": run.plan.notices,
        "settings": run.config.model_dump(mode="json", exclude_none=True),
        "versions": run.plan.versions,
    }


def hypervolume_curve(run: StoredRun) -> list[tuple[int, float]]:
    """Return (evaluations, hypervolume) at several points of the search."""
    if run.results.iterations:
        return [(iteration.evaluations, iteration.hypervolume) for iteration in run.results.iterations]
    total = len(run.trials.archs)
    scaled = on_scale(run.trials.values[run.feasible], run.goal, run.plan.scale)
    ends = np.unique(np.geomspace(min(total, run.config.population), total, CURVE_POINTS).round()).astype(int)
    curve = [(int(end), hypervolume(scaled[run.feasible < end], effort=1 / 16).value) for end in ends[:-1]]
    return [*curve, (total, run.hypervolume.value)]


def _measured_hypervolume(run: StoredRun) -> dict[str, Any]:
    """Return the hypervolume of the trained networks, in test accuracy and the counted or measured costs."""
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
