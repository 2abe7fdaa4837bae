"""Write a finished comparison's files, replacing the earlier ones all at once."""

import re
from collections.abc import Sequence
from pathlib import Path

from archfront.common.files import replacing, write_file
from archfront.common.staging import together
from archfront.reports.pages.sections import Section, study_html
from archfront.research import comparison_tables as tables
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


def write_comparison(comparison: Comparison, verdicts: Sequence[Verdict], figures: str) -> list[Columns]:
    """Write the tables, the report and the figures, and return the tables of runs, algorithms and pairs."""
    summary = tables.summary_rows(comparison, verdicts)
    sections = comparison_sections(comparison, summary, verdicts)
    columns = {
        "runs.csv": tables.as_columns(tables.run_rows(comparison)),
        "summary.csv": tables.as_columns(summary),
        "pairs.csv": tables.pair_columns(verdicts),
    }
    earlier = [
        f"figures/{path.name}" for path in comparison.folder.glob("figures/*") if OUR_FIGURE.fullmatch(path.name)
    ]
    with together(comparison.folder, earlier) as staged:
        for name, table in columns.items():
            write_file(staged / name, csv_text(table))
        with replacing(staged / "trials.csv") as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
            file.writelines(tables.trials_csv(comparison))
        write_file(staged / "summary.tex", tables.summary_latex(comparison, summary, verdicts))
        write_file(staged / "pairs.tex", tables.pairs_latex(comparison, verdicts))
        write_file(staged / "report.html", study_html(f"Selectors on {comparison.problem_name}", sections))
        if figures != "none":
            _write_figures(comparison, sections, staged / "figures", figures)
    return list(columns.values())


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
