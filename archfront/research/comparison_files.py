"""Write a finished comparison's files, replacing the earlier ones all at once."""

import re
from collections.abc import Sequence

from archfront.common.files import replacing, write_file
from archfront.common.staging import together
from archfront.reports.pages.sections import study_html
from archfront.research import comparison_tables as tables
from archfront.research.comparison import Comparison
from archfront.research.comparison_report import comparison_sections
from archfront.research.paper import figure_file
from archfront.research.verdicts import Verdict
from archfront.tables.writer import Columns, csv_text

FIGURE_FORMATS = ("pdf", "svg", "none")
OUR_FIGURE = re.compile(
    r"((hypervolume|seconds)-by-objectives|(hypervolume|attainment|population|kept-\d+|astar-(alpha|p))-\d+)\.(pdf|svg)"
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
        write_file(staged / "pairs.tex", tables.pairs_latex(verdicts))
        write_file(staged / "report.html", study_html(f"Selectors on {comparison.problem_name}", sections))
        if figures != "none":
            for plot in (plot for section in sections for plot in section.figures):
                write_file(staged / "figures" / f"{plot.name}.{figures}", figure_file(plot, figures))
    return list(columns.values())
