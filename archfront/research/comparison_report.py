"""The text, tables and plots of a comparison's report."""

from collections.abc import Iterator, Mapping, Sequence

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
from archfront.research import image_tables
from archfront.research.algorithms import Algorithm
from archfront.research.comparison import ALPHAS, NORMS, UNIFORM, Comparison, RunId
from archfront.research.comparison_tables import Row, estimate_in, medians_in_words, metric_names, versions_of
from archfront.research.points import attained
from archfront.research.single_run import uniform_points
from archfront.research.statistics import median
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
NO_ATTAINMENT = "No attainment surface is drawn: in the first two objectives, the selectors reach one point at most."
SHOWN_IN_PARALLEL, MOST_COLUMNS, LEAST_LOG_RANGE = 3, 6, 5


def comparison_sections(
    comparison: Comparison, rows_of: Mapping[str, list[Row]], verdicts: Sequence[Verdict]
) -> list[Section]:
    """Return the sections of the report: an overview, one for each number of objectives, and the versions.

    `rows_of` has the rows of `summary`, and on images also of `iterations` and `winners`, which get sections too.
    """
    options, summary = comparison.options, rows_of["summary"]
    figures = sorted(metric_names(comparison), key=lambda name: "hypervolume" not in name)
    if comparison.problem_name == UNIFORM:
        figures.remove("final_hypervolume")
    design = f"Each run is {comparison.design}, and hypervolume is that of {comparison.judged_set}"
    estimated = not all(result.is_exact for result in comparison.results.values())
    introduction = [
        f"{design}. Figures are medians over {options.seeds} seeds, with 95% intervals (the whole range, "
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
    for count, verdict in zip(options.counts, verdicts, strict=True):
        rows = [row for row in summary if row["objectives"] == count]
        problem = comparison.problems.get(count)
        scale = (
            [
                "Scale: "
                + ", ".join(
                    f"{name} {low:.4g} to {high:.4g}"
                    for name, (low, high) in zip(problem.names, problem.scale, strict=True)
                )
            ]
            if problem
            else []
        )
        attainment = list(_attainment(comparison, count))
        notes = scale if attainment else [*scale, NO_ATTAINMENT]
        drawn = [
            *(_curves(comparison, count) if problem else _scatters(comparison, count)),
            *attainment,
            _parallel(comparison, count),
            *_ablation(comparison, count),
        ]
        sections.append(
            Section(f"{count} objectives", notes, [*_summary_tables(rows, figures), *_pair_table(verdict)], drawn)
        )
    if comparison.images:
        sections += [section for count in options.counts for section in _on_images(comparison, rows_of, count)]
    sections.append(
        Section(paragraphs=[", ".join(f"{name} {version}" for name, version in versions_of(comparison).items())])
    )
    return sections


def _summary_tables(rows: list[Row], figures: Sequence[str]) -> Iterator[dict[str, list[object]]]:
    """Yield the algorithms' figures, in as many tables as it takes for each to fit a page's width."""
    columns = [("verdict", [row["verdict"] for row in rows]), ("p", [row["p_holm"] for row in rows])]
    columns += [(name, [str(estimate_in(row, name)) for row in rows]) for name in figures]
    for start in range(0, len(columns), MOST_COLUMNS):
        yield {"selector": [row["selector"] for row in rows]} | dict(columns[start : start + MOST_COLUMNS])


def _on_images(comparison: Comparison, rows_of: Mapping[str, list[Row]], count: int) -> Iterator[Section]:
    """Yield the sections of the iterations and of the trained winners."""

    def table(rows: list[Row], keys: Sequence[str], titles: Mapping[str, str]) -> dict[str, list[object]]:
        return {key: [row[key] for row in rows] for key in keys} | {
            title: [str(estimate_in(row, name)) for row in rows] for name, title in titles.items()
        }

    rows = image_tables.shown_iterations(rows_of["iterations"], count)
    shown = table(rows, ("iteration", "evaluations", "selector"), {"hypervolume": "HV", "spearman": "Spearman"})
    yield Section(f"Iterations at {count} objectives", [image_tables.iterations_caption(comparison)], [shown])
    if rows := image_tables.winner_medians(rows_of["winners"], count):
        titles = {name: title for name, (title, _) in image_tables.WINNER_COLUMNS.items()}
        shown = table(rows, ("winner", "selector"), titles)
        yield Section(f"Winners at {count} objectives", [image_tables.winners_caption(comparison)], [shown])


def _conditions(comparison: Comparison) -> Iterator[str]:
    """Yield the paragraphs that say how metrics were taken and where the algorithms were treated differently."""
    measures = "Hypervolume is against 1.1 on the problem's fixed scale."
    if ref := comparison.options.ref:
        measures = f"Hypervolume is in the objectives' own units, against {', '.join(f'{value:g}' for value in ref)}."
    if "igd_plus" in metric_names(comparison):
        measures += f" Distances are on the scale, and their reference front is {comparison.reference_front}."
    yield measures
    screens = {each.name: each.screen for each in comparison.algorithms if not each.library}
    screened = [f"{name} has the screen {screen}" for name, screen in screens.items() if screen != "none"]
    if comparison.problems and len(set(screens.values())) > 1:
        yield f"{', '.join(screened)}, and the other selectors have none; --screen gives them all the same."
    elif screened and comparison.problems:
        yield f"Every selector has the screen {next(iter(screens.values()))}."
    if comparison.images:
        yield "Each network is measured once for all runs, so seconds leave the measuring out."
    if external := [each.name for each in comparison.algorithms if each.library]:
        yield f"These use their own variation: {', '.join(external)}. A repeated point costs them nothing."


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
    """Yield the plot of each algorithm's median attainment surface in the first two objectives.

    There is none where all reach the same single point, as they do if those two objectives agree.
    """
    goal, traces = comparison.indicator(count).goal, list[Trace]()
    for index, algorithm in enumerate(comparison.algorithms):
        runs = [comparison.trials(RunId(count, algorithm, seed)) for seed in comparison.seeds]
        found = [goal.costs(run.values[goal.violation(run.values) == 0])[:, :2] for run in runs if run]
        if len(found) == len(runs) and all(map(len, found)):
            corners = attained(found, [50])[:, :2]
            x, y = np.repeat(corners[corners[:, 0].argsort()] * goal.signs[:2], 2, axis=0).T
            steps = {"x": numbers(x[1:]), "y": numbers(y[:-1]), "mode": "lines+markers" if len(x) == 2 else "lines"}
            traces.append({"name": algorithm.name, "line": {"color": colour(index)}} | steps)
    if len({point for trace in traces for point in zip(trace["x"], trace["y"], strict=True)}) > 1:
        seen = "2 objectives" if count == 2 else f"the first two of {count} objectives"
        caption = f"What half of the seeds reach: the median attainment surface of {comparison.judged_set}, in {seen}"
        names = comparison.names(count)
        yield Plot(caption, traces, names[0], names[1], name=f"attainment-{count}")


def _band(name: str, index: int, x: Sequence[float], samples: Sequence[Sequence[float]]) -> list[Trace]:
    """Return a line through the medians of `samples`, with a band for their intervals."""
    return banded_line(name, index, x, *zip(*map(median, samples), strict=True))


def _by_count(comparison: Comparison) -> Iterator[Plot]:
    counts = comparison.options.counts
    for figure in ("hypervolume", "seconds") if len(counts) > 1 else ():
        traces = [
            trace
            for index, selector in enumerate(comparison.algorithms)
            for trace in _band(
                selector.name, index, counts, [comparison.series(count, selector, figure) for count in counts]
            )
        ]
        shown = "Seconds for a run" if figure == "seconds" else f"Hypervolume of {comparison.judged_set}"
        caption = f"{shown}, by number of objectives: {medians_in_words(comparison)}"
        # Ticks at 1, 2 and 5 do not overlap, but a narrow range may hold none of them.
        values = [value for trace in traces for value in trace["y"] if value]
        is_log = figure == "seconds" and max(values) > LEAST_LOG_RANGE * min(values)
        yaxis = {"type": "log", "dtick": "D2"} if is_log else {}
        yield Plot(caption, traces, "objectives", figure, {"tickvals": counts}, yaxis, f"{figure}-by-objectives")


def _curves(comparison: Comparison, count: int) -> Iterator[Plot]:
    traces = []
    for index, selector in enumerate(comparison.algorithms):
        curves = [np.array(comparison.results[RunId(count, selector, seed)].curve) for seed in comparison.seeds]
        # A run that stopped early keeps what it had.
        ends = max(curves, key=lambda curve: curve[-1, 0])[:, 0]
        volumes = np.array([np.interp(ends, *curve.T) for curve in curves])
        traces += _band(selector.name, index, ends.tolist(), volumes.T.tolist())
    caption = f"Hypervolume of everything evaluated so far, at {count} objectives: {medians_in_words(comparison)}"
    yield Plot(caption, traces, "evaluations", "hypervolume", name=f"hypervolume-{count}")


def _population(comparison: Comparison, count: int, selector: Algorithm) -> np.ndarray:
    return np.reshape(comparison.results[RunId(count, selector, comparison.seeds[0])].population, (-1, count))


def _shown(comparison: Comparison) -> list[tuple[int, Algorithm]]:
    """Choose the few algorithms to draw, each with the index of its colour: the user's first, then nsga3 and astar."""
    ranked = sorted(
        enumerate(comparison.algorithms),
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
    names = comparison.problems[count].names if comparison.problems else [str(number + 1) for number in range(count)]
    traces = [
        parallel_lines(selector.name, index, _population(comparison, count, selector))
        for index, selector in _shown(comparison)
    ]
    return Plot(
        f"The first seed's last population at {count} objectives, with a line for each member",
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
    shown = f"The A* selector's hypervolume at {count} objectives"
    caption = f"{shown}, by the weight α and the reading of its diversity term: {medians_in_words(comparison)}"
    yield Plot(caption, traces, "α", "hypervolume", name=f"astar-alpha-{count}")
    norms = {p: samples(p=p)[0] for p in NORMS} | {count: samples(alpha=1, diversity="farthest")[0]}
    traces = _band("α = 1, farthest", 0, range(len(norms)), [norms[p] for p in sorted(norms)])
    yield Plot(
        f"{shown}, by the order p of its norm: {medians_in_words(comparison)}",
        traces,
        "p",
        "hypervolume",
        labelled([f"{p:g}".replace("inf", "∞") for p in sorted(norms)]),
        name=f"astar-p-{count}",
    )
