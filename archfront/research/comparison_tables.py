"""A comparison as tables: of its runs, contenders, pairs and trials, and as a paper would print them."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from archfront.common.versions import installed_version, library_versions
from archfront.evolution.hypervolume import REFERENCE
from archfront.research.comparison import Comparison, Entry
from archfront.research.paper import Cell, latex_table
from archfront.research.statistics import median
from archfront.research.verdicts import Pair, Verdict
from archfront.tables.writer import Columns, rows_csv_text

Row = dict[str, Any]

PRINTED = {
    "hypervolume": "Hypervolume (higher is better)",
    "igd_plus": "IGD+ (lower is better)",
    "epsilon": "Additive epsilon (lower is better)",
}


def figure_names(comparison: Comparison) -> list[str]:
    """Those that this problem has."""
    known = (
        name for outcome in comparison.outcomes.values() for name, value in outcome.figures.items() if value is not None
    )
    return list(dict.fromkeys(known))


def versions_of(comparison: Comparison) -> dict[str, str]:
    outside = {library: installed_version(library) for each in comparison.contenders if (library := each.library)}
    return library_versions() | outside


def run_rows(comparison: Comparison) -> list[Row]:
    versions = {f"{name}_version": version for name, version in versions_of(comparison).items()}
    shared = {"settings": " ".join(comparison.settings.toml().split())} | versions
    rows = []
    for (count, contender, seed), outcome in comparison.outcomes.items():
        arena, ref = comparison.arenas.get(count), comparison.ref(count)
        scale = (
            "; ".join(f"{name}={low:g}:{high:g}" for name, (low, high) in zip(arena.names, arena.scale, strict=True))
            if arena
            else "0:1"
        )
        rows.append(
            {"problem": comparison.problem, "objectives": count, **contender.options.model_dump(), "seed": seed}
            | {
                "screen": contender.screen,
                "ablation": contender not in comparison.contenders,
                "population": comparison.population(count),
                "evaluations": outcome.evaluations,
            }
            | outcome.figures
            | {"hypervolume_exact": outcome.is_exact, "scale": scale}
            | {"reference": ",".join(map(str, ref)) if ref else REFERENCE}
            | shared
        )
    return rows


def summary_rows(comparison: Comparison, verdicts: Sequence[Verdict]) -> list[Row]:
    """Of the tests between all pairs, each row has the one against the first contender."""
    first, figures = comparison.contenders[0].name, figure_names(comparison)
    rows = []
    for verdict in verdicts:
        for contender in comparison.contenders:
            row: Row = {"objectives": verdict.objectives, "selector": contender.name}
            for name in figures:
                estimate = median(comparison.series(verdict.objectives, contender, name))
                row[name], row[f"{name}_low"], row[f"{name}_high"] = estimate
            row.update(p_holm=None, verdict="")
            if contender.name != first:
                pair = verdict.between(first, contender.name)
                words = {"": "no clear difference from", first: "worse than"}.get(pair.winner, "better than")
                row.update(p_holm=pair.p_holm, verdict=f"{words} {first}")
            rows.append(row)
    return rows


def pair_columns(verdicts: Sequence[Verdict]) -> Columns:
    rows = [(verdict.objectives, *pair) for verdict in verdicts for pair in verdict.pairs]
    return {name: [row[place] for row in rows] for place, name in enumerate(("objectives", *Pair._fields))}


def as_columns(rows: list[Row]) -> Columns:
    return {name: [row.get(name) for row in rows] for name in dict.fromkeys(name for row in rows for name in row)}


def trials_csv(comparison: Comparison) -> Iterator[str]:
    """A run at a time, since there may be millions of rows. A column that a count does not use is empty."""
    widest = comparison.arenas.get(most := max(comparison.settings.counts))
    names = [*comparison.names(most), *(widest.columns if widest else ())]
    has_archs = bool(widest and widest.texts)
    yield rows_csv_text([["objectives", "selector", "seed", "trial", *["arch"][:has_archs], *names, "feasible"]])
    for count in comparison.settings.counts:
        arena = comparison.arenas.get(count)
        own = [*comparison.names(count), *(arena.columns if arena else ())]
        for contender in comparison.contenders:
            for seed in comparison.seeds:
                if not (trials := comparison.trials(Entry(count, contender, seed))):
                    continue
                size, values = len(trials.values), dict(zip(own, trials.values.T.tolist(), strict=True))
                columns: list[Any] = [[count] * size, [contender.name] * size, [seed] * size, range(1, size + 1)]
                if arena and arena.texts:
                    columns.append(arena.texts(trials.genes))
                columns += [_whole_if_counts(values[name]) if name in values else [None] * size for name in names]
                columns.append((comparison.yardstick(count).goal.violation(trials.values) == 0).tolist())
                yield rows_csv_text(zip(*columns, strict=True))


def _whole_if_counts(values: list[float]) -> list[Any]:
    return list(map(int, values)) if all(value.is_integer() for value in values) else values


def summary_latex(comparison: Comparison, summary: list[Row], verdicts: Sequence[Verdict]) -> str:
    """A table for each indicator, with a row for each contender and a column for each count of objectives."""
    settings, rows = comparison.settings, {(row["objectives"], row["selector"]): row for row in summary}
    budget = f" after {settings.budget:,} evaluations" if settings.budget else ""
    interval = "95% interval" if settings.seeds >= 6 else "range"
    tables = []
    for figure in (name for name in PRINTED if name in figure_names(comparison)):
        caption = (
            f"{PRINTED[figure]} on {comparison.problem}{budget}: median of {settings.seeds} seeds, with its {interval}."
        )
        is_tested = figure == "hypervolume" and all(each.pairs and each.has_enough_seeds for each in verdicts)
        if is_tested:
            caption += (
                " Bold: no other is significantly better (Wilcoxon signed-rank test of all pairs,"
                " Holm's correction, 5% level)."
            )
        elif figure == "hypervolume":
            caption += " The seeds are too few to test differences." if verdicts[0].pairs else ""
        elif comparison.is_front_pooled:
            caption += " The reference front is the best of all runs together."
        body = [
            [Cell(name)]
            + [
                _cell(rows[each.objectives, name], figure, is_bold=is_tested and each.is_unbeaten(name))
                for each in verdicts
            ]
            for name in (contender.name for contender in comparison.contenders)
        ]
        tables.append(latex_table(["Algorithm", *(f"{count} objectives" for count in settings.counts)], body, caption))
    return "\n".join(tables)


def pairs_latex(verdicts: Sequence[Verdict]) -> str:
    return "\n".join(
        latex_table(
            ["First", "Second", "Difference", "Wins", "Losses", "Corrected p"],
            [
                [Cell(name, is_bold=name == pair.winner) for name in (pair.first, pair.second)]
                + [Cell(value) for value in (pair.difference, pair.wins, pair.losses, pair.p_holm)]
                for pair in verdict.pairs
            ],
            f"Hypervolume at {verdict.objectives} objectives: the median difference over {verdict.seeds} seeds, and "
            "Wilcoxon's signed-rank test with Holm's correction. Bold: significantly better at the 5% level.",
        )
        for verdict in verdicts
    )


def _cell(row: Row, figure: str, *, is_bold: bool) -> Cell:
    if np.isnan(row[figure]):
        return Cell("")
    return Cell(row[figure], (row[f"{figure}_low"], row[f"{figure}_high"]), is_bold)
