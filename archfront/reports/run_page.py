"""Render a run's report.html."""

from typing import Any

from archfront.common.amounts import readable
from archfront.common.folders import shell_path
from archfront.reports.baselines import unpruned_latency, unpruned_within_limits
from archfront.reports.explorer import Explorer, column_label
from archfront.reports.headroom import headroom
from archfront.reports.margins import margin_of
from archfront.reports.pages.render import render
from archfront.reports.recommendation import recommendation
from archfront.reports.summary import hypervolume_curve
from archfront.reports.timings import measured_times, noise_warning, spread
from archfront.store.run import StoredRun


def report_html(run: StoredRun, facts: dict[str, Any]) -> str:
    """Return the page for a run. `facts` is the content of its summary.json."""
    explorer = Explorer(run)
    return render(
        "run.html",
        title=f"A search of {run.config.space}",
        facts=facts,
        recommendation=recommendation(run),
        headroom=headroom(run),
        noise=noise_warning(run),
        names={name: column_label(run, name) for name in run.names},
        limits=[
            f"{column_label(run, name)} {sign} {readable(limit)}"
            for sign, side in (("≤", run.config.max), ("≥", run.config.min))
            for name, limit in side.items()
        ],
        latencies=run.latencies,
        measures=explorer.measures,
        extras=explorer.extras(run.results.winners[0]) if run.results.winners else [],
        unpruned=_unpruned_rows(run),
        are_stock=any(model.kind == "stock" for model in run.results.unpruned),
        settings=run.config.toml(),
        resume=f"archfront resume {shell_path(run.folder.resolve())}",
        page=explorer.data() | {"curve": hypervolume_curve(run)},
    )


def _unpruned_rows(run: StoredRun) -> list[dict[str, Any]]:
    """Return a row for each model and resolution, the fastest first, with its frozen and its tuned accuracy."""
    latency, within = unpruned_latency(run), unpruned_within_limits(run)
    rows: dict[str, dict[str, Any]] = {}
    for model in run.results.unpruned:
        shared = {
            "model": model.model,
            "resolution": model.resolution,
            "ms": measured_times(run, model.arch)[latency],
            "spread": spread(run, model.arch, latency),
            "margin": margin_of(model.top1, model.objects),
            "is_within": model in within,
        }
        rows.setdefault(model.arch, shared)[model.kind] = model.top1
    return sorted(rows.values(), key=lambda row: row["ms"])
