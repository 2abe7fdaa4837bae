"""A page of sections, each with text, tables and figures: the report of a comparison or a validation."""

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
    caption: str
    traces: list[Trace]
    x: str = ""
    y: str = ""
    xaxis: dict[str, Any] = field(default_factory=dict)
    yaxis: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    """Of its file, where it is saved as one."""


@dataclass
class Section:
    title: str = ""
    paragraphs: Sequence[str] = ()
    tables: Sequence[Mapping[str, Sequence[Any]]] = ()
    figures: Sequence[Plot] = ()
    findings: Sequence[str] = ()
    """Shown first, and more strongly than the paragraphs."""


def study_html(title: str, sections: Sequence[Section]) -> str:
    figures = [asdict(figure) for section in sections for figure in section.figures]
    return render("study.html", title=title, sections=sections, figures=figures)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def numbers(values: ArrayLike) -> list[Any]:
    """Short enough for a page, with gaps in place of NaN."""
    array = np.asarray(values, dtype=float)
    if array.ndim > 1:
        return [numbers(row) for row in array]
    return [float(f"{value:.6g}") if np.isfinite(value) else None for value in array]


def labelled(names: Sequence[str]) -> dict[str, Any]:
    """An axis whose places 0, 1, … carry these names."""
    return {"tickvals": list(range(len(names))), "ticktext": list(names)}


def banded_line(name: str, index: int, x: ArrayLike, middle: ArrayLike, low: ArrayLike, high: ArrayLike) -> list[Trace]:
    xs, shared = numbers(x), {"legendgroup": str(index), "name": name}
    band = {"x": xs + xs[::-1], "y": numbers(low) + numbers(high)[::-1], "fill": "toself", "mode": "none"}
    return [
        shared | band | {"fillcolor": colour(index), "opacity": 0.15, "showlegend": False, "hoverinfo": "skip"},
        shared
        | {
            "x": xs,
            "y": numbers(middle),
            "mode": "lines+markers" if len(xs) < 10 else "lines",
            "line": {"color": colour(index)},
        },
    ]


def parallel_lines(name: str, index: int, rows: ArrayLike) -> Trace:
    """Plotly's own parallel coordinates need WebGL, and would not save as SVG."""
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
