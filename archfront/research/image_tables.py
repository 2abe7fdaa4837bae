"""The A* paper's tables, for a comparison on images: progress by iteration, and the trained winners."""

from itertools import product
from operator import itemgetter
from pathlib import Path

import numpy as np

from archfront.evolution.hypervolume import hypervolume
from archfront.research.comparison import Comparison, RunId
from archfront.research.comparison_tables import (
    Row,
    conditions_in_words,
    estimate_cell,
    medians_in_words,
    with_interval,
)
from archfront.research.paper import Cell, latex_table
from archfront.research.single_run import EFFORT
from archfront.research.statistics import median

SHOWN_ITERATIONS = 8
WINNER_COLUMNS = {
    "top1": ("Top-1 (%)", 1),
    "macs": ("MACs (M)", 1e6),
    "params": ("Parameters (M)", 1e6),
    "latency_ms": ("Latency (ms)", 1),
}
"""Each figure's title in a table for people, and the unit that the title names."""


def iteration_rows(comparison: Comparison) -> list[Row]:
    """Return the rows of iterations.csv. An iteration is as many evaluations as the population has members."""
    rows, budget = [], comparison.options.budget or 0
    for count, algorithm in product(comparison.options.counts, comparison.algorithms):
        run_ids = [RunId(count, algorithm, seed) for seed in comparison.seeds]
        indicator, size = comparison.indicator(count), comparison.population(count)
        runs = [trials.values for trials in map(comparison.trials, run_ids) if trials]
        for number, start in enumerate(range(0, budget, size)):
            end = min(budget, start + size)
            volumes = [hypervolume(indicator.feasible(run[:end]), indicator.reference, EFFORT).value for run in runs]
            rhos = [rho for run_id in run_ids for rho in comparison.results[run_id].spearman[number : number + 1]]
            rows.append(
                {"objectives": count, "selector": algorithm.name, "iteration": number + 1, "evaluations": end}
                | with_interval("hypervolume", median(volumes))
                | with_interval("spearman", median(np.array(rhos, dtype=float)))
            )
    return rows


def shown_iterations(rows: list[Row], count: int) -> list[Row]:
    """Return the rows of a few iterations at `count` objectives, from the first to the last, by iteration."""
    shown = np.linspace(1, max(row["iteration"] for row in rows), SHOWN_ITERATIONS).round()
    kept = (row for row in rows if row["objectives"] == count and row["iteration"] in shown)
    return sorted(kept, key=itemgetter("iteration"))


def winner_rows(comparison: Comparison) -> list[Row]:
    """Return the rows of winners.csv: each run's winners, the most accurate in the search first."""
    return [
        {"objectives": count, "selector": algorithm.name, "seed": seed, "winner": place}
        | {"arch": winner.arch, "top1_search": winner.top1_search, **dict(winner.trained)}
        for count, algorithm, seed in product(comparison.options.counts, comparison.algorithms, comparison.seeds)
        for place, winner in enumerate(comparison.winners.get(RunId(count, algorithm, seed), ()), start=1)
    ]


def winner_medians(rows: list[Row], count: int) -> list[Row]:
    """Return the medians over seeds of each selector's first winner, its second and so on, in the titles' units."""
    groups: dict[tuple[int, str], list[Row]] = {}
    for row in sorted((row for row in rows if row["objectives"] == count), key=itemgetter("winner")):
        groups.setdefault((row["winner"], row["selector"]), []).append(row)
    medians = []
    for (place, selector), group in groups.items():
        medians.append({"winner": place, "selector": selector})
        for name, (_, unit) in WINNER_COLUMNS.items():
            medians[-1] |= with_interval(name, median(np.array([row[name] for row in group], dtype=float) / unit))
    return medians


def iterations_caption(comparison: Comparison) -> str:
    """Say what the table of iterations holds."""
    assert comparison.images
    return (
        f"Search on {Path(comparison.images.data.name).name}, by iteration: the hypervolume of everything evaluated so "
        "far (HV), and Spearman's ρ between the predicted and the measured accuracy of that iteration's networks, "
        f"which the predictor had not seen; {medians_in_words(comparison)}."
    )


def winners_caption(comparison: Comparison) -> str:
    """Say what the table of winners holds."""
    assert comparison.images
    data, runtime = comparison.images.data, comparison.options.runtime
    how = "distilled from one adapted model" if comparison.adapting else "trained as a search's winners are"
    return (
        f"Each selector's winners on {Path(data.name).name}, {how}: {medians_in_words(comparison)}. "
        "Winner 1 is a run's most accurate network in the search, and later ones are cheaper. "
        f"Top-1 is on {len(data.test):,} test images, and latency is measured in {runtime}, in float32 on one thread."
    )


def iterations_latex(comparison: Comparison, rows: list[Row]) -> str:
    """Return a LaTeX table for each number of objectives, with a row for each iteration and selector."""
    tables = []
    for count in comparison.options.counts:
        body = [
            [Cell(row["iteration"]), Cell(row["evaluations"]), Cell(row["selector"])]
            + [estimate_cell(row, figure) for figure in ("hypervolume", "spearman")]
            for row in shown_iterations(rows, count)
        ]
        caption = f"{iterations_caption(comparison)} {conditions_in_words(comparison, count, is_hypervolume=True)}"
        tables.append(latex_table(["Iteration", "Evaluations", "Selector", "HV", "ρ"], body, caption))
    return "\n".join(tables)


def winners_latex(comparison: Comparison, rows: list[Row]) -> str:
    """Return a LaTeX table for each number of objectives, with a row for each winner and selector."""
    tables, header = [], ["Winner", "Selector", *(title for title, _ in WINNER_COLUMNS.values())]
    for count in comparison.options.counts:
        # Four intervals do not fit across a page.
        body = [
            [Cell(row["winner"]), Cell(row["selector"]), estimate_cell(row, "top1")]
            + [estimate_cell(row, name)._replace(interval=None) for name in list(WINNER_COLUMNS)[1:]]
            for row in winner_medians(rows, count)
        ]
        caption = f"{winners_caption(comparison)} {conditions_in_words(comparison, count, is_hypervolume=False)}"
        tables.append(latex_table(header, body, caption))
    return "\n".join(tables)
