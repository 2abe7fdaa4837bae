"""Write a run's tables, summary and report. All follow from its store, so they can be rewritten at any time."""

import json
from collections import Counter
from typing import Any

import numpy as np

from archfront.common.errors import InputError
from archfront.common.files import write_file
from archfront.problem.feasibility import nearest_miss
from archfront.reports.baselines import baselines_table
from archfront.reports.run_page import report_html
from archfront.reports.summary import summary
from archfront.reports.tables import front_table, trials_table, winners_table
from archfront.store.run import StoredRun
from archfront.tables.writer import csv_text

OUTPUTS = ("trials.csv", "front.csv", "winners.csv", "summary.json", "report.html")
BASELINES = "baselines.csv"


def write_outputs(run: StoredRun) -> None:
    """Write the CSV tables, summary.json and report.html of a run."""
    facts: dict[str, Any] = summary(run)
    tables = (trials_table(run), front_table(run), winners_table(run))
    contents = [*map(csv_text, tables), json.dumps(facts, indent=1) + "\n", report_html(run, facts)]
    for name, content in zip(OUTPUTS, contents, strict=True):
        write_file(run.output(name), content)
    if run.plan.has_baselines:
        write_file(run.output(BASELINES), csv_text(baselines_table(run)))


def require_front(run: StoredRun) -> None:
    """Raise InputError, naming the cause, if every trial failed or no network meets the constraints."""
    trials = run.trials
    if all(trials.errors):
        reason, count = Counter(trials.errors).most_common(1)[0]
        raise InputError(f"all {len(trials.errors)} trials failed, so the search stopped. In {count}, {reason}")
    if not len(run.feasible) or (run.config.winners and not run.results.winners):
        values = run.best_known()
        violation = run.goal.violation(values)
        timed = [run.row_of[arch] for arch in run.results.timed if arch in run.row_of]
        row = timed[int(np.argmin(violation[timed]))] if timed else int(violation.argmin())
        if not timed and not violation[row]:
            raise InputError("every network that meets the constraints has a disconnected cell, so none is a winner")
        raise InputError(nearest_miss(run.config, trials.archs[row], dict(zip(run.names, values[row], strict=True))))
