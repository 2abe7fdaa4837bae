"""What a comparison's report shows."""

from collections.abc import Iterator, Sequence

import numpy as np

from archfront.common.versions import library_versions
from archfront.evolution.selectors.catalogue import SelectorSettings
from archfront.reports.pages.study import (
    Plot,
    Section,
    Trace,
    banded_line,
    colour,
    labelled,
    numbers,
    parallel_lines,
    study_html,
)
from archfront.studies.comparison import ALPHAS, NORMS, UNIFORM, Comparison, Entry
from archfront.studies.comparison_tables import Row, figure_names
from archfront.studies.contests import uniform_points
from archfront.studies.statistics import Estimate, median

MEANINGS = {
    "hypervolume": "hypervolume is against 1.1 on the problem's fixed scale",
    "final_hypervolume": "final_hypervolume is of the last population",
    "hypervolume_gap": "hypervolume_gap is the share of the true front's hypervolume that is missing",
    "igd_plus": "igd_plus is the mean distance from the true front to what was found",
    "spread": "spread is the mean distance between two members of the last population",
    "distance_to_ideal": "distance_to_ideal is their mean distance from the scale's best corner",
    "area_3d": "area_3d, our reading of the paper's “3D area”, is the surface area of the kept points' "
    "convex hull in the first three objectives",
    "peak_mb": "peak_mb is what selecting and proposing allocate at most",
}
SHOWN_IN_PARALLEL = 3


def comparison_html(comparison: Comparison, summary: list[Row]) -> str:
    settings = comparison.settings
    figures = sorted(figure_names(comparison), key=lambda name: "hypervolume" not in name)
    if comparison.problem == UNIFORM:
        figures.remove("final_hypervolume")
        design = "Each run is one pick from 500 uniform points, and hypervolume is that of the points kept"
    else:
        design = f"Each run has {settings.budget:,} evaluations and a population of {settings.population}"
        design += ", and hypervolume is that of everything evaluated"
    estimated = not all(outcome.is_exact for outcome in comparison.outcomes.values())
    introduction = [
        f"{design}. Figures are medians over {settings.seeds} seeds, with 95% intervals (the whole range, "
        f"under six seeds). Each selector is tested against {settings.selectors[0]} on hypervolume, "
        "by Wilcoxon's signed-rank test with Holm's correction.",
        "In the tables, "
        + "; ".join(MEANINGS[name] for name in figures if name in MEANINGS)
        + ". "
        + (
            "Some hypervolumes are estimated; runs.csv says which."
            if estimated
            else "The tables' hypervolumes are exact."
        ),
    ]
    sections = [Section(paragraphs=introduction, figures=list(_by_count(comparison)))]
    for count in settings.counts:
        rows = [row for row in summary if row["objectives"] == count]
        table = {
            "selector": [row["selector"] for row in rows],
            "verdict": [row["verdict"] for row in rows],
            "p": [row["p_holm"] for row in rows],
        }
        table |= {
            name: [str(Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"])) for row in rows]
            for name in figures
        }
        arena = comparison.arenas.get(count)
        scale = (
            [
                "Scale: "
                + ", ".join(
                    f"{name} {low:.4g} to {high:.4g}"
                    for name, (low, high) in zip(arena.names, arena.scale, strict=True)
                )
            ]
            if arena
            else []
        )
        drawn = [
            *(_curves(comparison, count) if arena else _scatters(comparison, count)),
            _parallel(comparison, count),
            *_ablation(comparison, count),
        ]
        sections.append(Section(f"{count} objectives", scale, [table], drawn))
    sections.append(
        Section(paragraphs=[", ".join(f"{name} {version}" for name, version in library_versions().items())])
    )
    return study_html(f"Selectors on {comparison.problem}", sections)


def _band(name: str, index: int, x: Sequence[float], samples: Sequence[Sequence[float]]) -> list[Trace]:
    return banded_line(name, index, x, *zip(*map(median, samples), strict=True))


def _by_count(comparison: Comparison) -> Iterator[Plot]:
    counts = comparison.settings.counts
    for figure in ("hypervolume", "seconds") if len(counts) > 1 else ():
        traces = [
            trace
            for index, selector in enumerate(comparison.contenders)
            for trace in _band(
                selector.selector, index, counts, [comparison.series(count, selector, figure) for count in counts]
            )
        ]
        yield Plot(f"{figure.capitalize()} by number of objectives", traces, "objectives", figure, {"tickvals": counts})


def _curves(comparison: Comparison, count: int) -> Iterator[Plot]:
    traces = []
    for index, selector in enumerate(comparison.contenders):
        curves = np.array([comparison.outcomes[Entry(count, selector, seed)].curve for seed in comparison.seeds])
        traces += _band(selector.selector, index, curves[0, :, 0].tolist(), curves[:, :, 1].T.tolist())
    yield Plot(f"Hypervolume against evaluations, {count} objectives", traces, "evaluations", "hypervolume")


def _population(comparison: Comparison, count: int, selector: SelectorSettings) -> np.ndarray:
    return np.reshape(comparison.outcomes[Entry(count, selector, comparison.seeds[0])].population, (-1, count))


def _shown(comparison: Comparison) -> list[tuple[int, SelectorSettings]]:
    """A few selectors, the paper's two before the rest, each with the index of its colour."""
    ranked = sorted(enumerate(comparison.contenders), key=lambda pair: pair[1].selector not in ("nsga3", "astar"))
    return sorted(ranked[:SHOWN_IN_PARALLEL], key=lambda pair: pair[0])


def _scatters(comparison: Comparison, count: int) -> Iterator[Plot]:
    def dots(name: str, points: np.ndarray, fill: str) -> Trace:
        sizes = 4 + 14 * points[:, 2] if count > 2 else np.full(len(points), 8)
        return {
            "name": name,
            "mode": "markers",
            "x": numbers(points[:, 0]),
            "y": numbers(points[:, 1]),
            "marker": {"size": numbers(sizes), "color": fill},
        }

    everything = dots("all points", uniform_points(count, comparison.seeds[0]), "#dde2e8")
    for index, selector in _shown(comparison):
        kept = dots("kept", _population(comparison, count, selector), colour(index))
        yield Plot(
            f"What {selector.selector} keeps at {count} objectives; a smaller dot is better in the third",
            [everything, kept],
            "objective 1",
            "objective 2",
        )


def _parallel(comparison: Comparison, count: int) -> Plot:
    names = comparison.arenas[count].names if comparison.arenas else [str(number + 1) for number in range(count)]
    traces = [
        parallel_lines(selector.selector, index, _population(comparison, count, selector))
        for index, selector in _shown(comparison)
    ]
    return Plot(
        f"The first seed's last population, {count} objectives",
        traces,
        "",
        "on the scale; lower is better",
        labelled(names) | {"range": [-0.5, count - 0.5]},
    )


def _ablation(comparison: Comparison, count: int) -> Iterator[Plot]:
    if not (ablated := comparison.ablated):
        return

    def samples(**options: object) -> list[list[float]]:
        chosen = [each for each in ablated if all(getattr(each, name) == value for name, value in options.items())]
        return [comparison.series(count, each, "hypervolume") for each in chosen]

    traces = [
        trace
        for index, reading in enumerate(("farthest", "nearest"))
        for trace in _band(reading, index, ALPHAS, samples(diversity=reading))
    ]
    yield Plot(f"A* by α and the reading of the diversity term, {count} objectives", traces, "α", "hypervolume")
    norms = {p: samples(p=p)[0] for p in NORMS} | {count: samples(alpha=1, diversity="farthest")[0]}
    traces = _band("α = 1, farthest", 0, range(len(norms)), [norms[p] for p in sorted(norms)])
    yield Plot(
        f"A* by p, {count} objectives",
        traces,
        "p",
        "hypervolume",
        labelled([f"{p:g}".replace("inf", "∞") for p in sorted(norms)]),
    )
