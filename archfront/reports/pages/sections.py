"""The HTML page of a comparison or a validation: sections of text, tables and Plotly figures."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from archfront.reports.pages.render import render

COLOURS = ("#2463b0", "#d9622b", "#2e9464", "#8a56b8", "#b8922a", "#6b7683", "#c2407a", "#2a9fb5")

Trace = dict[str, Any]


@dataclass
class Plot:
    """A Plotly figure: its caption, traces, axis titles (`x`, `y`) and axis options."""

    caption: str
    traces: list[Trace]
    x: str = ""
    y: str = ""
    xaxis: dict[str, Any] = field(default_factory=dict)
    yaxis: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    """The name of its file, if it is saved as one."""


@dataclass
class Section:
    """One section of the page, under a heading."""

    title: str = ""
    paragraphs: Sequence[str] = ()
    tables: Sequence[Mapping[str, Sequence[Any]]] = ()
    figures: Sequence[Plot] = ()
    findings: Sequence[str] = ()
    """Conclusions, which are shown before the paragraphs and more prominently."""


def study_html(title: str, sections: Sequence[Section]) -> str:
    """Return the page with these sections."""
    figures = [asdict(figure) for section in sections for figure in section.figures]
    return render("study.html", title=title, sections=sections, figures=figures)


def colour(index: int) -> str:
    """Return the colour of the series numbered `index`."""
    return COLOURS[index % len(COLOURS)]


def numbers(values: ArrayLike) -> list[Any]:
    """Convert an array to nested lists for a trace, with six significant digits and None for non-finite values."""
    array = np.asarray(values, dtype=float)
    if array.ndim > 1:
        return [numbers(row) for row in array]
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in array]


def labelled(names: Sequence[str]) -> dict[str, Any]:
    """Return the options of an axis whose ticks 0, 1, … are labelled with these names."""
    return {"tickvals": list(range(len(names))), "ticktext": list(names)}


def banded_line(name: str, index: int, x: ArrayLike, middle: ArrayLike, low: ArrayLike, high: ArrayLike) -> list[Trace]:
    """Return the traces of a line with a shaded interval, in the colour numbered `index`."""
    xs, shared = numbers(x), {"legendgroup": str(index), "name": name}
    band = {"x": xs + xs[::-1], "y": numbers(low) + numbers(high)[::-1], "fill": "toself", "mode": "none"}
    band_style = {"fillcolor": colour(index), "opacity": 0.15, "showlegend": False, "hoverinfo": "skip"}
    mode = "lines+markers" if len(xs) < 10 else "lines"
    line = {"x": xs, "y": numbers(middle), "mode": mode, "line": {"color": colour(index)}}
    return [shared | band | band_style, shared | line]


def parallel_lines(name: str, index: int, rows: ArrayLike) -> Trace:
    """Return a parallel-coordinates trace with one line for each row.

    Plotly's own parallel coordinates need WebGL, and cannot be saved as SVG.
    """
    table = np.asarray(rows, dtype=float)
    gapped = np.pad(table, ((0, 0), (0, 1)), constant_values=np.nan)
    x = [*range(table.shape[1]), None] * len(table)
    return {
        "name": name,
        "x": x,
        "y": numbers(gapped.ravel()),
        "mode": "lines",
        "opacity": 0.5,
        "line": {"color": colour(index), "width": 1},
    }
