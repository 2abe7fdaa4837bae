"""Export tables as LaTeX, and plots as PDF or SVG files."""

import io
import re
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from archfront.reports.pages.sections import Plot, Trace

ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "α": r"$\alpha$",
    "ρ": r"$\rho$",
    # After the end of a row, LaTeX would take either for an argument of it.
    "[": "{[}",
    "*": "{*}",
}
# Publishers reject Type 3 fonts, and a dollar sign in a user's label must not start a formula.
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "pdf.fonttype": 42,
    "text.parse_math": False,
    "text.usetex": False,
    "svg.hashsalt": "archfront",
}
FIGURE_INCHES = (4.8, 3.2)


class Cell(NamedTuple):
    """One cell of a LaTeX table: text, or a number with an optional interval."""

    value: str | float
    interval: tuple[float, float] | None = None
    is_bold: bool = False


def latex_table(header: Sequence[str], rows: Sequence[Sequence[Cell]], caption: str) -> str:
    """Format rows as a booktabs table, with text aligned left and numbers right."""
    is_text = [all(isinstance(row[place].value, str) for row in rows) for place in range(len(header))]
    alignments = "".join("l" if each else "r" for each in is_text)
    lines = [
        r"% Needs \usepackage{booktabs}",
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{latex_text(caption)}}}",
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        " & ".join(map(latex_text, header)) + r" \\",
        r"\midrule",
        *(" & ".join(map(_latex_cell, row)) + r" \\" for row in rows),
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def latex_figure(file: str, caption: str) -> str:
    """Format a figure environment that includes `file`."""
    lines = [
        r"% Needs \usepackage{graphicx}",
        r"\begin{figure}",
        r"\centering",
        rf"\includegraphics{{{file}}}",
        rf"\caption{{{latex_text(caption)}}}",
        r"\end{figure}",
    ]
    return "\n".join(lines) + "\n"


def latex_text(text: str) -> str:
    """Escape text for LaTeX."""
    return "".join(ESCAPES.get(character, character if character.isprintable() else " ") for character in text)


def _latex_cell(cell: Cell) -> str:
    if isinstance(cell.value, str):
        return rf"\textbf{{{latex_text(cell.value)}}}" if cell.is_bold else latex_text(cell.value)
    number = rf"$\mathbf{{{_latex_number(cell.value)}}}$" if cell.is_bold else f"${_latex_number(cell.value)}$"
    return number + (rf" {{\scriptsize $[{', '.join(map(_latex_number, cell.interval))}]$}}" if cell.interval else "")


def _latex_number(value: float) -> str:
    text = str(value) if isinstance(value, int) else f"{value:#.4g}".removesuffix(".")
    return re.sub(r"e\+?(-?)0*(\d+)", r" \\times 10^{\1\2}", text)


def figure_file(plot: Plot, suffix: str) -> bytes:
    """Draw a plot with matplotlib, and return it as a `pdf` or `svg` file. It has no caption."""
    import matplotlib
    from matplotlib.figure import Figure

    content = io.BytesIO()
    # A glyph that the font lacks is drawn as a box, which needs no warning.
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure(FIGURE_INCHES, layout="constrained")
        axes = figure.add_subplot(xlabel=plot.x, ylabel=plot.y)
        legend = [(handle, trace["name"]) for trace in plot.traces if (handle := _draw(axes, trace))]
        if "tickvals" in plot.xaxis:
            is_crowded = sum(map(len, plot.xaxis.get("ticktext", ()))) > 60
            rotation: dict[str, Any] = {"rotation": 30, "ha": "right"} if is_crowded else {}
            axes.set_xticks(plot.xaxis["tickvals"], plot.xaxis.get("ticktext"), **rotation)
        if plot.yaxis.get("type") == "log":
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
        axes.grid(color="#e8ebf0")
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        if legend:
            figure.legend(*zip(*legend, strict=True), loc="outside lower center", ncols=4, frameon=False)
        undated = {"Date" if suffix == "svg" else "CreationDate": None}
        figure.savefig(content, format=suffix, metadata=undated)
    return content.getvalue()


def _draw(axes: Any, trace: Trace) -> Any:
    """Draw one Plotly trace on matplotlib axes, and return its legend handle, if it has one."""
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
