"""What a validation's report shows: the kinds of figure in NASGraph's paper."""

import numpy as np
from scipy.stats import rankdata

from archfront.reports.pages.study import Plot, Section, Trace, colour, labelled, numbers, study_html
from archfront.research.statistics import Estimate
from archfront.research.validation import BAND_SIZE, BANDS, DRAWS, FEWEST_BANDS, REPEATS, Validation
from archfront.tables.writer import Columns

MAX_DOTS = 1500


def validation_html(
    validation: Validation, tables: dict[str, Columns], title: str, column: str, notices: list[str]
) -> str:
    correlations, between, bias, search, *_ = tables.values()
    names = list(validation.scores)
    scope = (
        f"{len(validation.genes):,} different architectures of the {validation.space.name} space, "
        f"against the table's {column}. "
        "Intervals are 95%. params and macs are what a score has to beat. Top 10% is the best tenth by accuracy. "
        f"Equal MACs is the mean over up to {BANDS} bands of like size, and so shows what a score knows beyond size. "
        f"It is left empty under {FEWEST_BANDS * BAND_SIZE} networks."
    )
    if validation.accuracy_sign < 0:
        scope += f" Correlations are with the negative of {column}, so more is better; its values are shown as given."
    parts = {"": "", "top10_": ", top 10%", "equal_macs_": ", equal MACs"}
    shown = {"score": names} | {
        f"{symbol}{words}": [
            _interval(Estimate(*ends))
            for ends in zip(*(correlations[f"{prefix}{kind}{end}"] for end in ("", "_low", "_high")), strict=True)
        ]
        for prefix, words in parts.items()
        for kind, symbol in (("spearman", "Spearman ρ"), ("kendall", "Kendall τ"))
    }
    bars = [
        _bars(f"all{words}".removeprefix("all, "), correlations[f"{prefix}kendall"], index)
        for index, (prefix, words) in enumerate(parts.items())
    ]
    heat = {
        "type": "heatmap",
        "z": numbers([between[name] for name in names]),
        "zmin": -1,
        "zmax": 1,
        "colorscale": "RdBu",
        "texttemplate": "%{z:.2f}",
    }
    operations = list(bias)[2:]
    shares = {
        "type": "heatmap",
        "z": numbers(np.transpose([bias[name] for name in operations])),
        "colorscale": "Blues",
        "reversescale": True,
        "texttemplate": "%{z:.2f}",
    }
    downward = {"autorange": "reversed"}
    *findings, conclusion = validation.verdict()
    sections = [
        Section(conclusion, findings),
        Section(
            "Correlations",
            paragraphs=[*notices, scope],
            tables=[shown],
            figures=[
                Plot("Kendall τ with accuracy", bars, "", "τ", labelled(names)),
                Plot("Spearman ρ between the scores", [heat], xaxis=labelled(names), yaxis=labelled(names) | downward),
            ],
        ),
        Section(f"{column} against each score's rank", figures=[_scatter(validation, name, column) for name in names]),
        Section(
            "Operation bias",
            [
                "How often each operation occurs in the top 10% by a score. "
                "Bias is the l1 distance from the top 10% by accuracy."
            ],
            figures=[
                Plot("Bias; less is better", [_bars("bias", bias["bias"][1:], 0)], "", "l1 distance", labelled(names)),
                Plot(
                    "Share of each operation in the top 10%",
                    [shares],
                    xaxis=labelled(operations),
                    yaxis=labelled(bias["score"]) | downward,
                ),
            ],
        ),
        Section(
            "Random search",
            [
                "Draw networks at random and take the one with the highest score; the mean and standard "
                f"deviation of its {column} over {REPEATS} repeats. "
                "The row “accuracy” is the best of each draw. "
                "Seconds are for scoring the draw on this machine, and joules are seconds × --watts."
            ],
            [_in_own_sign(search, validation.accuracy_sign, column)],
            [_costs(search, names, unit) for unit in ("seconds", "joules") if np.isfinite(search[unit]).any()],
        ),
    ]
    return study_html(title, sections)


def _in_own_sign(search: Columns, sign: int, column: str) -> Columns:
    """The table of random searches, with an error as the user's table has it."""
    means = [sign * mean for mean in search["accuracy"]]
    return dict((f"mean {column}", means) if name == "accuracy" else (name, cells) for name, cells in search.items())


def _interval(estimate: Estimate) -> str:
    return "" if np.isnan(estimate.value) else "{:.3f} [{:.3f}, {:.3f}]".format(*estimate).removesuffix(" [nan, nan]")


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


def _costs(search: Columns, names: list[str], unit: str) -> Plot:
    rows = list(zip(search["score"], search["draws"], search[unit], strict=True))
    traces = [
        _bars(f"N = {draws}", [cost for _, count, cost in rows if count == draws][1:], index)
        for index, draws in enumerate(DRAWS)
    ]
    dots = [
        trace | {"type": "scatter", "mode": "markers", "marker": trace["marker"] | {"size": 10}} for trace in traces
    ]
    return Plot(
        f"{unit.capitalize()} of one search",
        dots,
        "",
        unit,
        labelled(names),
        {"type": "log", "exponentformat": "power"},
    )
