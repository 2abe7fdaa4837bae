"""What a run's report shows."""

from typing import Any

import numpy as np

from archfront.common.amounts import readable
from archfront.objectives.objective import About
from archfront.reports.cards import Figure, network_figures, weights_origin
from archfront.reports.pages.render import render
from archfront.reports.summary import hypervolume_curve
from archfront.store.judging import cost_of, judge_of
from archfront.store.records import Baseline
from archfront.store.run import StoredRun

MAX_POINTS = 5000


def report_html(run: StoredRun, facts: dict[str, Any]) -> str:
    winners: list[dict[str, Any]] = [
        {
            "figures": network_figures(run, arch),
            "weights": weights_origin(run, arch),
        }
        for arch in run.results.winners
    ]
    limits = {"≤": run.settings.max, "≥": run.settings.min}
    return render(
        "run.html",
        title=f"A search of {run.settings.space}",
        facts=facts,
        columns=run.plan.columns,
        limits=[f"{name} {sign} {readable(limit)}" for sign, side in limits.items() for name, limit in side.items()],
        winners=winners,
        winner_columns=shown_figures([winner["figures"] for winner in winners]),
        settings=run.settings.toml(),
        resume=run.command("resume"),
        page=_page(run),
    )


def shown_figures(networks: list[dict[str, Figure]]) -> dict[str, Figure]:
    """The columns of a table of winners. A recount is left out where it agrees with the search's count."""
    shown = {name: figure for known in reversed(networks) for name, figure in known.items()}
    for name in ("macs", "params"):
        if all(
            name in known and known[name].value == known.get(f"{name}_counted", known[name]).value for known in networks
        ):
            shown.pop(f"{name}_counted", None)
    return shown


def _page(run: StoredRun) -> dict[str, Any]:
    sample = run.front[np.linspace(0, len(run.front) - 1, min(len(run.front), MAX_POINTS)).astype(int)]
    rows = dict.fromkeys([*sample.tolist(), *(run.row_of[arch] for arch in run.results.winners)])
    judge, cost = judge_of(run), cost_of(run)
    across = run.names.index(run.latencies[0]) if run.latencies else cost
    if across is None or across == judge:
        across = next((column for column in range(len(run.names)) if column != judge), judge)
    return {
        "columns": [about.model_dump() | _remeasurement(about) for about in run.plan.columns],
        "points": [_point(run, row) for row in rows],
        "baselines": [{"name": model.name, "values": _baseline_values(run, model)} for model in run.results.baselines],
        "curve": hypervolume_curve(run),
        "x": across,
        "y": judge,
        "export": run.command("export"),
    }


def _is_accuracy(about: About) -> bool:
    return about.name in ("top1", "top1_pred") and about.unit == "%"


def _remeasurement(about: About) -> dict[str, str]:
    if _is_accuracy(about):
        return {"measure": "test top1", "remeasured": ", on test images"}
    return {"measure": about.name, "remeasured": ", timed whole"}


def _point(run: StoredRun, row: int) -> dict[str, Any]:
    arch, results = run.trials.archs[row], run.results
    point: dict[str, Any] = {"arch": arch, "values": [float(f"{value:.9g}") for value in run.trials.values[row]]}
    if arch in results.built:
        trained, timed = results.trained.get(arch), results.timed.get(arch, {})
        # Accuracy on the user's own classes says nothing of an estimate for ImageNet's.
        top1 = trained.top1 if trained and len(trained.classes) == run.plan.classes else None
        point["measured"] = [top1 if _is_accuracy(about) else timed.get(about.name) for about in run.plan.columns]
    if arch in results.winners:
        point["winner"] = results.winners.index(arch) + 1
    return point | ({"trained": True} if arch in results.trained else {})


def _baseline_values(run: StoredRun, model: Baseline) -> list[float | None]:
    known = {"macs": model.macs, "flops": model.macs, "params": model.params} | model.timed
    return [model.published_top1 if _is_accuracy(about) else known.get(about.name) for about in run.plan.columns]
