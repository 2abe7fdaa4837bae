"""A comparison as tables: one row for each run, and one for each selector at each count of objectives."""

from typing import Any

import numpy as np

from archfront.common.messages import log
from archfront.common.versions import library_versions
from archfront.evolution.hypervolume import REFERENCE
from archfront.evolution.selectors.catalogue import SelectorSettings
from archfront.studies.comparison import Comparison
from archfront.studies.statistics import holm, median, paired_p

SIGNIFICANT = 0.05

Row = dict[str, Any]


def figure_names(comparison: Comparison) -> list[str]:
    """Those that this problem has."""
    known = (
        name for outcome in comparison.outcomes.values() for name, value in outcome.figures.items() if value is not None
    )
    return list(dict.fromkeys(known))


def run_rows(comparison: Comparison) -> list[Row]:
    versions = {f"{name}_version": version for name, version in library_versions().items()}
    shared = {"reference": REFERENCE, "settings": " ".join(comparison.settings.toml().split())} | versions
    rows = []
    for (count, selector, seed), outcome in comparison.outcomes.items():
        arena = comparison.arenas.get(count)
        scale = (
            "; ".join(f"{name}={low:g}:{high:g}" for name, (low, high) in zip(arena.names, arena.scale, strict=True))
            if arena
            else "0:1"
        )
        rows.append(
            {"problem": comparison.problem, "objectives": count, **selector.model_dump(), "seed": seed}
            | {
                "ablation": selector not in comparison.contenders,
                "population": comparison.population(count),
                "evaluations": outcome.evaluations,
            }
            | outcome.figures
            | {"hypervolume_exact": outcome.is_exact, "scale": scale}
            | shared
        )
    return rows


def summary_rows(comparison: Comparison) -> list[Row]:
    """Each selector is tested against the first, on hypervolume, and all the tests are corrected together."""
    first, figures = comparison.contenders[0], figure_names(comparison)
    rows, tested = [], []
    for count in comparison.settings.counts:
        for selector in comparison.contenders:
            row: Row = {"objectives": count, "selector": selector.selector}
            for name in figures:
                row[name], row[f"{name}_low"], row[f"{name}_high"] = median(comparison.series(count, selector, name))
            rows.append(row | {"p_holm": None, "verdict": ""})
            if selector != first:
                tested.append((rows[-1], *_against(comparison, count, selector, first)))
    if len(tested) * 2 ** (1 - comparison.settings.seeds) >= SIGNIFICANT:
        log.warning("with so few seeds no difference can be significant after %d tests; raise --seeds", len(tested))
    for (row, _, lead), p in zip(tested, holm([p for _, p, _ in tested]), strict=True):
        verdict = "no clear difference from" if p >= SIGNIFICANT else "better than" if lead > 0 else "worse than"
        row.update(p_holm=p, verdict=f"{verdict} {first.selector}")
    return rows


def as_columns(rows: list[Row]) -> dict[str, list[Any]]:
    return {name: [row.get(name) for row in rows] for name in rows[0]}


def _against(
    comparison: Comparison, count: int, selector: SelectorSettings, other: SelectorSettings
) -> tuple[float, float]:
    own, others = (comparison.series(count, each, "hypervolume") for each in (selector, other))
    differences = np.subtract(own, others)
    return paired_p(own, others), float(np.median(differences) or differences.mean())
