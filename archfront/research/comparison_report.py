"""What a comparison's report shows."""

from collections.abc import Iterator, Sequence

import numpy as np

from archfront.reports.pages.sections import (
    Plot,
    Section,
    Trace,
    banded_line,
    colour,
    labelled,
    numbers,
    parallel_lines,
)
from archfront.research.comparison import ALPHAS, NORMS, UNIFORM, Comparison, Entry
from archfront.research.comparison_tables import Row, figure_names, versions_of
from archfront.research.contenders import Contender
from archfront.research.contests import uniform_points
from archfront.research.points import attained
from archfront.research.statistics import Estimate, median
from archfront.research.verdicts import Verdict

MEANINGS = {
    "final_hypervolume": "final_hypervolume is of the last population",
    "hypervolume_gap": "hypervolume_gap is the share of the true front's hypervolume that is missing",
    "igd_plus": "igd_plus is the mean distance from the reference front to what was found",
    "epsilon": "epsilon is how much every objective found must improve to cover that front",
    "spread": "spread is the mean distance between two members of the last population",
    "distance_to_ideal": "distance_to_ideal is their mean distance from the scale's best corner",
    "area_3d": "area_3d, our reading of the paper's “3D area”, is the surface area of the kept points' "
    "convex hull in the first three objectives",
    "peak_mb": "peak_mb is what selecting and proposing allocate at most",
}
SHOWN_IN_PARALLEL = 3


def comparison_sections(comparison: Comparison, summary: list[Row], verdicts: Sequence[Verdict]) -> list[Section]:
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
        "under six seeds). All pairs are tested on hypervolume, by Wilcoxon's signed-rank test with Holm's "
        "correction at each number of objectives.",
        *_conditions(comparison),
        "In the tables, "
        + "; ".join(MEANINGS[name] for name in figures if name in MEANINGS)
        + ". "
        + (
            "Some hypervolumes are estimated; runs.csv says which."
            if estimated
            else "The tables' hypervolumes are exact."
        ),
    ]
    findings = list(map(str, verdicts))
    sections = [Section(paragraphs=introduction, figures=list(_by_count(comparison)), findings=findings)]
    for count, verdict in zip(settings.counts, verdicts, strict=True):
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
            *_attainment(comparison, count),
            _parallel(comparison, count),
            *_ablation(comparison, count),
        ]
        sections.append(Section(f"{count} objectives", scale, [table, *_pair_table(verdict)], drawn))
    sections.append(
        Section(paragraphs=[", ".join(f"{name} {version}" for name, version in versions_of(comparison).items())])
    )
    return sections


def _conditions(comparison: Comparison) -> Iterator[str]:
    measures = "Hypervolume is against 1.1 on the problem's fixed scale."
    if ref := comparison.settings.ref:
        measures = f"Hypervolume is in the objectives' own units, against {', '.join(f'{value:g}' for value in ref)}."
    if "igd_plus" in figure_names(comparison):
        front = "the best of all runs together" if comparison.is_front_pooled else "the true one"
        measures += f" Distances are on the scale, and their reference front is {front}."
    yield measures
    screens = {each.name: each.screen for each in comparison.contenders if not each.library}
    screened = [f"{name} has the screen {screen}" for name, screen in screens.items() if screen != "none"]
    if comparison.arenas and len(set(screens.values())) > 1:
        yield f"{', '.join(screened)}, and the other selectors have none; --screen gives them all the same."
    elif screened and comparison.arenas:
        yield f"Every selector has the screen {next(iter(screens.values()))}."
    if outside := [each.name for each in comparison.contenders if each.library]:
        yield f"Whole algorithms, with their own variation: {', '.join(outside)}. A repeated point costs them nothing."


def _pair_table(verdict: Verdict) -> Iterator[dict[str, list[object]]]:
    if pairs := verdict.pairs:
        yield {
            "pair": [f"{pair.first} against {pair.second}" for pair in pairs],
            "median difference": [pair.difference for pair in pairs],
            "seeds won and lost": [f"{pair.wins} : {pair.losses}" for pair in pairs],
            "p": [pair.p_holm for pair in pairs],
            "significantly better": [pair.winner or "neither" for pair in pairs],
        }


def _attainment(comparison: Comparison, count: int) -> Iterator[Plot]:
    goal, traces = comparison.yardstick(count).goal, []
    for index, contender in enumerate(comparison.contenders):
        runs = [comparison.trials(Entry(count, contender, seed)) for seed in comparison.seeds]
        found = [goal.costs(run.values[goal.violation(run.values) == 0])[:, :2] for run in runs if run]
        if len(found) == len(runs) and all(map(len, found)):
            corners = attained(found, [50])[:, :2]
            x, y = np.repeat(corners[corners[:, 0].argsort()] * goal.signs[:2], 2, axis=0).T
            steps = {"x": numbers(x[1:]), "y": numbers(y[:-1]), "mode": "lines+markers" if len(x) == 2 else "lines"}
            traces.append({"name": contender.name, "line": {"color": colour(index)}} | steps)
    if traces:
        seen = "2 objectives" if count == 2 else f"the first two of {count} objectives"
        caption = f"What half of the seeds reach: the median attainment surface in {seen}"
        names = comparison.names(count)
        yield Plot(caption, traces, names[0], names[1], name=f"attainment-{count}")


def _band(name: str, index: int, x: Sequence[float], samples: Sequence[Sequence[float]]) -> list[Trace]:
    return banded_line(name, index, x, *zip(*map(median, samples), strict=True))


def _by_count(comparison: Comparison) -> Iterator[Plot]:
    counts = comparison.settings.counts
    for figure in ("hypervolume", "seconds") if len(counts) > 1 else ():
        traces = [
            trace
            for index, selector in enumerate(comparison.contenders)
            for trace in _band(
                selector.name, index, counts, [comparison.series(count, selector, figure) for count in counts]
            )
        ]
        caption, yaxis = (
            f"{figure.capitalize()} by number of objectives",
            {"type": "log"} if figure == "seconds" else {},
        )
        yield Plot(caption, traces, "objectives", figure, {"tickvals": counts}, yaxis, f"{figure}-by-objectives")


def _curves(comparison: Comparison, count: int) -> Iterator[Plot]:
    traces = []
    for index, selector in enumerate(comparison.contenders):
        curves = [np.array(comparison.outcomes[Entry(count, selector, seed)].curve) for seed in comparison.seeds]
        # A run that stopped early keeps what it had.
        ends = max(curves, key=lambda curve: curve[-1, 0])[:, 0]
        volumes = np.array([np.interp(ends, *curve.T) for curve in curves])
        traces += _band(selector.name, index, ends.tolist(), volumes.T.tolist())
    caption = f"Hypervolume against evaluations, {count} objectives"
    yield Plot(caption, traces, "evaluations", "hypervolume", name=f"hypervolume-{count}")


def _population(comparison: Comparison, count: int, selector: Contender) -> np.ndarray:
    return np.reshape(comparison.outcomes[Entry(count, selector, comparison.seeds[0])].population, (-1, count))


def _shown(comparison: Comparison) -> list[tuple[int, Contender]]:
    """A few selectors, guests and the paper's two before the rest, each with the index of its colour."""
    ranked = sorted(
        enumerate(comparison.contenders),
        key=lambda pair: (pair[1].code is None, pair[1].name not in ("nsga3", "astar")),
    )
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
            f"What {selector.name} keeps at {count} objectives; a smaller dot is better in the third",
            [everything, kept],
            "objective 1",
            "objective 2",
            name=f"kept-{count}-{index + 1}",
        )


def _parallel(comparison: Comparison, count: int) -> Plot:
    names = comparison.arenas[count].names if comparison.arenas else [str(number + 1) for number in range(count)]
    traces = [
        parallel_lines(selector.name, index, _population(comparison, count, selector))
        for index, selector in _shown(comparison)
    ]
    return Plot(
        f"The first seed's last population, {count} objectives",
        traces,
        "",
        "on the scale; lower is better",
        labelled(names) | {"range": [-0.5, count - 0.5]},
        name=f"population-{count}",
    )


def _ablation(comparison: Comparison, count: int) -> Iterator[Plot]:
    if not (ablated := comparison.ablated):
        return

    def samples(**options: object) -> list[list[float]]:
        chosen = [
            each for each in ablated if all(getattr(each.options, name) == value for name, value in options.items())
        ]
        return [comparison.series(count, each, "hypervolume") for each in chosen]

    traces = [
        trace
        for index, reading in enumerate(("farthest", "nearest"))
        for trace in _band(reading, index, ALPHAS, samples(diversity=reading))
    ]
    caption = f"A* by α and the reading of the diversity term, {count} objectives"
    yield Plot(caption, traces, "α", "hypervolume", name=f"astar-alpha-{count}")
    norms = {p: samples(p=p)[0] for p in NORMS} | {count: samples(alpha=1, diversity="farthest")[0]}
    traces = _band("α = 1, farthest", 0, range(len(norms)), [norms[p] for p in sorted(norms)])
    yield Plot(
        f"A* by p, {count} objectives",
        traces,
        "p",
        "hypervolume",
        labelled([f"{p:g}".replace("inf", "∞") for p in sorted(norms)]),
        name=f"astar-p-{count}",
    )
