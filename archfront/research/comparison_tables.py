"""A comparison's tables of runs, algorithms, pairs and trials, for CSV and LaTeX."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from archfront.common.versions import installed_version, library_versions
from archfront.evolution.hypervolume import REFERENCE
from archfront.research.comparison import Comparison, RunId
from archfront.research.paper import Cell, latex_table
from archfront.research.statistics import Estimate, median
from archfront.research.verdicts import Pair, Verdict
from archfront.tables.writer import Columns, rows_csv_text

Row = dict[str, Any]

PRINTED = {
    "hypervolume": "Hypervolume of {} (higher is better)",
    "igd_plus": "IGD+ of {}, on objectives scaled from 0 to 1 (lower is better)",
    "epsilon": "Additive epsilon of {}, on objectives scaled from 0 to 1 (lower is better)",
}


def metric_names(comparison: Comparison) -> list[str]:
    """Return the names of the metrics for which some run has a value."""
    known = (
        name for result in comparison.results.values() for name, value in result.figures.items() if value is not None
    )
    return list(dict.fromkeys(known))


def versions_of(comparison: Comparison) -> dict[str, str]:
    """Return the versions of the libraries that the comparison used."""
    external = {library: installed_version(library) for each in comparison.algorithms if (library := each.library)}
    return library_versions() | external


def run_rows(comparison: Comparison) -> list[Row]:
    """Return the rows of runs.csv: the options and metrics of each run."""
    versions = {f"{name}_version": version for name, version in versions_of(comparison).items()}
    shared = {"settings": " ".join(comparison.options.toml().split())} | versions
    rows = []
    for (count, algorithm, seed), result in comparison.results.items():
        problem, ref = comparison.problems.get(count), comparison.ref(count)
        scale = (
            "; ".join(
                f"{name}={low:g}:{high:g}" for name, (low, high) in zip(problem.names, problem.scale, strict=True)
            )
            if problem
            else "0:1"
        )
        rows.append(
            {"problem": comparison.problem_name, "objectives": count, **algorithm.options.model_dump(), "seed": seed}
            | {
                "screen": algorithm.screen,
                "ablation": algorithm not in comparison.algorithms,
                "population": comparison.population(count),
                "evaluations": result.evaluations,
            }
            | result.figures
            | {"hypervolume_exact": result.is_exact, "scale": scale}
            | {"reference": ",".join(map(str, ref)) if ref else REFERENCE}
            | shared
        )
    return rows


def summary_rows(comparison: Comparison, verdicts: Sequence[Verdict]) -> list[Row]:
    """Return the rows of summary.csv: each algorithm's medians, and its test against the first algorithm."""
    first, figures = comparison.algorithms[0].name, metric_names(comparison)
    rows = []
    for verdict in verdicts:
        for algorithm in comparison.algorithms:
            row: Row = {"objectives": verdict.objectives, "selector": algorithm.name}
            for name in figures:
                row |= with_interval(name, median(comparison.series(verdict.objectives, algorithm, name)))
            row.update(p_holm=None, verdict="")
            if algorithm.name != first:
                pair = verdict.between(first, algorithm.name)
                words = {"": "no clear difference from", first: "worse than"}.get(pair.winner, "better than")
                row.update(p_holm=pair.p_holm, verdict=f"{words} {first}")
            rows.append(row)
    return rows


def with_interval(name: str, estimate: Estimate) -> Row:
    """Return an estimate as three columns of a row."""
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))


def estimate_in(row: Row, name: str) -> Estimate:
    """Return the estimate that `with_interval` put into a row."""
    return Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"])


def pair_columns(verdicts: Sequence[Verdict]) -> Columns:
    """Return the columns of pairs.csv: every pairwise test."""
    rows = [(verdict.objectives, *pair) for verdict in verdicts for pair in verdict.pairs]
    return {name: [row[place] for row in rows] for place, name in enumerate(("objectives", *Pair._fields))}


def as_columns(rows: list[Row]) -> Columns:
    """Turn rows into columns, with None where a row lacks one."""
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}


def trials_csv(comparison: Comparison) -> Iterator[str]:
    """Yield the text of trials.csv one run at a time, since there may be millions of rows."""
    widest = comparison.problems.get(most := max(comparison.options.counts))
    names = [*comparison.names(most), *(widest.columns if widest else ())]
    has_archs = bool(widest and widest.texts)
    yield rows_csv_text([["objectives", "selector", "seed", "trial", *["arch"][:has_archs], *names, "feasible"]])
    for count in comparison.options.counts:
        problem = comparison.problems.get(count)
        own = [*comparison.names(count), *(problem.columns if problem else ())]
        for algorithm in comparison.algorithms:
            for seed in comparison.seeds:
                if not (trials := comparison.trials(RunId(count, algorithm, seed))):
                    continue
                size, values = len(trials.values), dict(zip(own, trials.values.T.tolist(), strict=True))
                columns: list[Any] = [[count] * size, [algorithm.name] * size, [seed] * size, range(1, size + 1)]
                if problem and problem.texts:
                    columns.append(problem.texts(trials.genes))
                columns += [_whole_if_counts(values[name]) if name in values else [None] * size for name in names]
                columns.append((comparison.indicator(count).goal.violation(trials.values) == 0).tolist())
                yield rows_csv_text(zip(*columns, strict=True))


def _whole_if_counts(values: list[float]) -> list[Any]:
    return list(map(int, values)) if all(value.is_integer() for value in values) else values


def medians_in_words(comparison: Comparison) -> str:
    """Say what a figure and its interval are, for a caption."""
    seeds = comparison.options.seeds
    return f"median of {seeds} seeds, with its {'95% interval' if seeds >= 6 else 'range'}" if seeds > 1 else "one seed"


def conditions_in_words(comparison: Comparison, count: int, *, is_hypervolume: bool) -> str:
    """Say what a run is and what its first `count` objectives are, so that a caption stands on its own."""
    words = f"A run is {comparison.design}."
    if not comparison.options.problem:
        words += f" The objectives are, in order: {', '.join(comparison.names(count))}."
    if not is_hypervolume:
        return words
    if ref := comparison.ref(count):
        return f"{words} The reference point is ({', '.join(f'{value:g}' for value in ref)}), in the objectives' units."
    return f"{words} The reference point is {REFERENCE}, with each objective scaled from 0, the best, to 1."


def summary_latex(comparison: Comparison, summary: list[Row], verdicts: Sequence[Verdict]) -> str:
    """Return a LaTeX table for each indicator, with algorithms as rows and numbers of objectives as columns."""
    options, rows = comparison.options, {(row["objectives"], row["selector"]): row for row in summary}
    tables = []
    for figure in (name for name in PRINTED if name in metric_names(comparison)):
        caption = f"{PRINTED[figure].format(comparison.judged_set)}: {medians_in_words(comparison)}. "
        caption += conditions_in_words(comparison, max(options.counts), is_hypervolume=figure == "hypervolume")
        is_tested = figure == "hypervolume" and all(each.pairs and each.has_enough_seeds for each in verdicts)
        if is_tested:
            caption += (
                " Bold: no other is significantly better (Wilcoxon signed-rank test of all pairs,"
                " Holm's correction, 5% level)."
            )
        elif figure == "hypervolume":
            caption += " The seeds are too few to test differences." if verdicts[0].pairs else ""
        else:
            caption += f" The reference front is {comparison.reference_front}."
        body = [
            [Cell(name)]
            + [
                estimate_cell(rows[each.objectives, name], figure, is_bold=is_tested and each.is_unbeaten(name))
                for each in verdicts
            ]
            for name in (algorithm.name for algorithm in comparison.algorithms)
        ]
        tables.append(latex_table(["Algorithm", *(f"{count} objectives" for count in options.counts)], body, caption))
    return "\n".join(tables)


def pairs_latex(comparison: Comparison, verdicts: Sequence[Verdict]) -> str:
    """Return a LaTeX table of the pairwise tests for each number of objectives."""
    return "\n".join(
        latex_table(
            ["First", "Second", "Difference", "Wins", "Losses", "Corrected p"],
            [
                [Cell(name, is_bold=name == pair.winner) for name in (pair.first, pair.second)]
                + [Cell(value) for value in (pair.difference, pair.wins, pair.losses, pair.p_holm)]
                for pair in verdict.pairs
            ],
            f"Hypervolume of {verdict.judged_set} at {verdict.objectives} objectives: the first algorithm's less the "
            f"second's, as the median of {verdict.seeds} seeds; the seeds that the first won and lost; and Wilcoxon's "
            "signed-rank test with Holm's correction. Bold: significantly better at the 5% level. "
            + conditions_in_words(comparison, verdict.objectives, is_hypervolume=True),
        )
        for verdict in verdicts
    )


def estimate_cell(row: Row, figure: str, *, is_bold: bool = False) -> Cell:
    """Return a figure with its interval as a cell of a LaTeX table, which is empty if the row has none."""
    value, low, high = estimate_in(row, figure)
    return Cell("") if np.isnan(value) else Cell(value, (low, high), is_bold)
