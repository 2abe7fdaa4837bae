"""Write a finished comparison's files, replacing the earlier ones all at once."""

import re
from collections.abc import Sequence
from pathlib import Path

from archfront.common.files import replacing, write_file
from archfront.common.staging import together
from archfront.reports.pages.sections import Section, study_html
from archfront.research import comparison_tables as tables
from archfront.research import image_tables
from archfront.research.comparison import Comparison
from archfront.research.comparison_report import comparison_sections
from archfront.research.paper import figure_file, latex_figure
from archfront.research.verdicts import Verdict
from archfront.tables.writer import Columns, csv_text

FIGURE_FORMATS = ("pdf", "svg", "none")
OUR_FIGURE = re.compile(
    r"((hypervolume|seconds)-by-objectives|(hypervolume|attainment|population|kept-\d+|astar-(alpha|p))-\d+)\.(pdf|svg)"
    r"|captions\.tex"
)


def write_comparison(comparison: Comparison, verdicts: Sequence[Verdict], figures: str) -> dict[str, Columns]:
    """Write the tables, the report and the figures, and return the CSV tables but that of the trials, by name."""
    rows = {"runs": tables.run_rows(comparison), "summary": tables.summary_rows(comparison, verdicts)}
    latex = {
        "summary": tables.summary_latex(comparison, rows["summary"], verdicts),
        "pairs": tables.pairs_latex(comparison, verdicts),
    }
    if comparison.images:
        rows |= {"iterations": image_tables.iteration_rows(comparison), "winners": image_tables.winner_rows(comparison)}
        latex["iterations"] = image_tables.iterations_latex(comparison, rows["iterations"])
        if rows["winners"]:
            latex["winners"] = image_tables.winners_latex(comparison, rows["winners"])
    sections = comparison_sections(comparison, rows, verdicts)
    columns = {name: tables.as_columns(own) for name, own in rows.items() if own}
    columns["pairs"] = tables.pair_columns(verdicts)
    earlier = [
        f"figures/{path.name}" for path in comparison.folder.glob("figures/*") if OUR_FIGURE.fullmatch(path.name)
    ]
    if comparison.images:
        earlier += ["winners.csv", "winners.tex"]
    with together(comparison.folder, earlier) as staged:
        for name, table in columns.items():
            write_file(staged / f"{name}.csv", csv_text(table))
        with replacing(staged / "trials.csv") as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            file.writelines(tables.trials_csv(comparison))
        for name, text in latex.items():
            write_file(staged / f"{name}.tex", text)
        write_file(staged / "report.html", study_html(f"Selectors on {comparison.problem_name}", sections))
        if figures != "none":
            _write_figures(comparison, sections, staged / "figures", figures)
    return columns


def _write_figures(comparison: Comparison, sections: list[Section], folder: Path, suffix: str) -> None:
    """Write each plot as a file, and all their captions as LaTeX."""
    counts, captions = comparison.options.counts, []
    # The overview is of every count, and a section for each count follows it.
    for count, section in zip((max(counts), *counts), sections, strict=False):
        for plot in section.figures:
            write_file(folder / f"{plot.name}.{suffix}", figure_file(plot, suffix))
            conditions = tables.conditions_in_words(comparison, count, is_hypervolume=plot.y == "hypervolume")
            captions.append(latex_figure(f"figures/{plot.name}", f"{plot.caption}. {conditions}"))
    write_file(folder / "captions.tex", "\n".join(captions))
