"""The HTML report of `archfront validate`, with the kinds of plot in NASGraph's paper."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata

from archfront.reports.pages.sections import Plot, Section, Trace, colour, labelled, numbers, study_html
from archfront.research.validation import BAND_SIZE, DRAWS, ESTIMATE_SUFFIXES, MAX_BANDS, MIN_BANDS, REPEATS, Validation
from archfront.tables.writer import Columns

MAX_DOTS = 1500


def validation_html(
    validation: Validation, tables: dict[str, Columns], title: str, column: str, notices: list[str]
) -> str:
    """Render the report. `column` is the name of the accuracy's column.

    `tables` begins with the correlations, those between scores, the operation bias and the random searches, in that
    order.
    """
    correlations, between, bias, search, *_ = tables.values()
    names = list(validation.scores)
    scope = (
        f"{len(validation.genes):,} different architectures of the {validation.space.name} space, "
        f"against the table's {column}. "
        "Intervals are 95%. params and macs are what a score has to beat. Top 10% is the best tenth by accuracy. "
        f"Equal MACs is the mean over up to {MAX_BANDS} bands of similar size, "
        "and so shows what a score knows beyond size. "
        f"It is left empty under {MIN_BANDS * BAND_SIZE} networks."
    )
    if validation.accuracy_sign < 0:
        scope += f" Correlations are with the negative of {column}, so more is better; its values are shown as given."
    *findings, conclusion = validation.verdict()
    sections = [
        Section(conclusion, findings),
        _correlation_section(correlations, between, [*notices, scope]),
        Section(f"{column} against each score's rank", figures=[_scatter(validation, name, column) for name in names]),
        _bias_section(bias, names),
        Section(
            "Random search",
            [
                "Draw networks at random and take the one with the highest score; the mean and standard "
                f"deviation of its {column} over {REPEATS} repeats. "
                "The row “accuracy” is the best of each draw. "
                "Seconds are for scoring the draw on this machine, and joules are seconds × --watts."
            ],
            [_with_original_sign(search, validation.accuracy_sign, column)],
            [_cost_plot(search, names, unit) for unit in ("seconds", "joules") if np.isfinite(search[unit]).any()],
        ),
    ]
    return study_html(title, sections)


def _correlation_section(correlations: Columns, between: Columns, paragraphs: list[str]) -> Section:
    names = correlations["score"]
    table, bars = {"score": names}, []
    for index, (prefix, subset) in enumerate((("", ""), ("top10_", "top 10%"), ("equal_macs_", "equal MACs"))):
        for kind, symbol in (("spearman", "Spearman ρ"), ("kendall", "Kendall τ")):
            columns = [correlations[prefix + kind + suffix] for suffix in ESTIMATE_SUFFIXES]
            heading = f"{symbol}, {subset}" if subset else symbol
            table[heading] = [_interval(*estimate) for estimate in zip(*columns, strict=True)]
        bars.append(_bars(subset or "all", correlations[f"{prefix}kendall"], index))
    matrix = [between[name] for name in names]
    figures = [
        Plot("Kendall τ with accuracy", bars, "", "τ", labelled(names)),
        _heatmap("Spearman ρ between the scores", matrix, names, names, zmin=-1, zmax=1, colorscale="RdBu"),
    ]
    return Section("Correlations", paragraphs, [table], figures)


def _bias_section(bias: Columns, names: list[str]) -> Section:
    operations = [name for name in bias if name not in ("score", "bias")]
    shares = np.transpose([bias[name] for name in operations])
    caption = "Share of each operation in the top 10%"
    text = (
        "How often each operation occurs in the top 10% by a score. "
        "Bias is the l1 distance from the top 10% by accuracy."
    )
    figures = [
        Plot("Bias; less is better", [_bars("bias", bias["bias"][1:], 0)], "", "l1 distance", labelled(names)),
        _heatmap(caption, shares, operations, bias["score"], colorscale="Blues", reversescale=True),
    ]
    return Section("Operation bias", [text], figures=figures)


def _heatmap(caption: str, values: ArrayLike, columns: list[str], rows: list[str], **style: Any) -> Plot:
    trace = {"type": "heatmap", "z": numbers(values), **style, "texttemplate": "%{z:.2f}"}
    return Plot(caption, [trace], xaxis=labelled(columns), yaxis=labelled(rows) | {"autorange": "reversed"})


def _with_original_sign(search: Columns, sign: int, column: str) -> Columns:
    """Return the table of random searches, with the mean accuracy or error signed as in the user's table."""
    means = [sign * mean for mean in search["accuracy"]]
    return dict((f"mean {column}", means) if name == "accuracy" else (name, cells) for name, cells in search.items())


def _interval(value: float, low: float, high: float) -> str:
    if np.isnan(value):
        return ""
    return f"{value:.3f}" if np.isnan(low) else f"{value:.3f} [{low:.3f}, {high:.3f}]"


def _bars(name: str, values: list[float], index: int) -> Trace:
    return {"type": "bar", "name": name, "y": numbers(values), "marker": {"color": colour(index)}}


def _scatter(validation: Validation, name: str, column: str) -> Plot:
    rows = np.random.default_rng(0).permutation(len(validation.genes))[:MAX_DOTS]
    dots = {
        "mode": "markers",
        "x": numbers(rankdata(validation.scores[name])[rows]),
        "y": numbers(validation.accuracy_sign * validation.accuracy[rows]),
    }
    caption = f"{name}, {MAX_DOTS:,} of the networks" if len(validation.genes) > MAX_DOTS else name
    return Plot(caption, [dots | {"marker": {"size": 4, "opacity": 0.45}}], f"rank by {name}", column)


def _cost_plot(search: Columns, names: list[str], unit: str) -> Plot:
    """Plot the `seconds` or `joules` of one random search with each score."""
    traces = []
    for index, draws in enumerate(DRAWS):
        # The first row of each size selects by the true accuracy, which has no cost.
        costs = [cost for count, cost in zip(search["draws"], search[unit], strict=True) if count == draws][1:]
        dots = {"type": "scatter", "mode": "markers", "marker": {"color": colour(index), "size": 10}}
        traces.append(dots | {"name": f"N = {draws}", "y": numbers(costs)})
    log_axis = {"type": "log", "exponentformat": "power"}
    return Plot(f"{unit.capitalize()} of one search", traces, "", unit, labelled(names), log_axis)
