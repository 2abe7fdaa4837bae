"""Tables as LaTeX, and a page's figures as PDF or SVG files."""

import io
import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from archfront.common.deferred import deferred
from archfront.reports.pages.study import Plot, Trace

matplotlib = deferred("matplotlib")
figures = deferred("matplotlib.figure")

ESCAPES = {mark: f"\\{mark}" for mark in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After the end of a row, LaTeX would take either for an argument of it.
    "[": "{[}",
    "*": "{*}",
}
# Publishers refuse Type 3 fonts, and a dollar in a user's name is no formula.
STYLE = {
    "font.size": 8,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "text.usetex": False,
    "svg.hashsalt": "archfront",
}
INCHES = (4.8, 3.2)


class Cell(NamedTuple):
    value: str | float
    interval: tuple[float, float] | None = None
    is_bold: bool = False


def latex_table(header: Sequence[str], rows: Sequence[Sequence[Cell]], caption: str) -> str:
    kinds = "".join("l" if isinstance(cell.value, str) else "r" for cell in rows[0]) if rows else "l" * len(header)
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{latex_text(caption)}}}",
        rf"\begin{{tabular}}{{{kinds}}}",
        r"\toprule",
        " & ".join(map(latex_text, header)) + r" \\",
        r"\midrule",
        *(" & ".join(map(_latex_cell, row)) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def latex_text(text: str) -> str:
    return "".join(ESCAPES.get(mark, mark if mark.isprintable() else " ") for mark in text)


def _latex_cell(cell: Cell) -> str:
    if isinstance(cell.value, str):
        return rf"\textbf{{{latex_text(cell.value)}}}" if cell.is_bold else latex_text(cell.value)
    number = rf"$\mathbf{{{_latex_number(cell.value)}}}$" if cell.is_bold else f"${_latex_number(cell.value)}$"
    return number + (rf" {{\scriptsize $[{', '.join(map(_latex_number, cell.interval))}]$}}" if cell.interval else "")


def _latex_number(value: float) -> str:
    text = str(value) if isinstance(value, int) else f"{value:#.4g}".removesuffix(".")
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text)


def figure_file(plot: Plot, suffix: str) -> bytes:
    """Without its caption, which a paper sets itself."""
    # A glyph that the font lacks is drawn as a box, which is plain to see.
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        figure = figures.Figure(INCHES, layout="constrained")
        axes = figure.add_subplot(xlabel=plot.x, ylabel=plot.y)
        named = [(drawn, trace["name"]) for trace in plot.traces if (drawn := _draw(axes, trace))]
        if "tickvals" in plot.xaxis:
            is_crowded = sum(map(len, plot.xaxis.get("ticktext", ()))) > 60
            slant = {"rotation": 30, "ha": "right"} if is_crowded else {}
            axes.set_xticks(plot.xaxis["tickvals"], plot.xaxis.get("ticktext"), **slant)
        if plot.yaxis.get("type") == "log":
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
        axes.grid(color="#e8ebf0")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        if named:
            figure.legend(*zip(*named, strict=True), loc="outside lower center", ncols=4, frameon=False)
        undated = {"Date" if suffix == "svg" else "CreationDate": None}
        figure.savefig(content := io.BytesIO(), format=suffix, metadata=undated)
    return content.getvalue()


def _draw(axes: Any, trace: Trace) -> Any:
    """What stands for it in the legend, if anything."""
    x, y = (np.array(trace[axis], dtype=float) for axis in "xy")
    if "fill" in trace:
        axes.fill(x, y, color=trace["fillcolor"], alpha=trace["opacity"], linewidth=0)
        return None
    if trace["mode"] == "markers":
        return axes.scatter(x, y, np.square(trace["marker"]["size"]) / 4, trace["marker"]["color"], linewidths=0)
    (line,) = axes.plot(
        x,
        y,
        color=trace["line"]["color"],
        linewidth=0.6 * trace["line"].get("width", 2),
        alpha=trace.get("opacity"),
        marker="o" if "markers" in trace["mode"] else None,
        markersize=3,
    )
    return line
