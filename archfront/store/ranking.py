"""Which of a run's columns ranks its winners, which cost they are spread over, and which network a budget takes."""

import numpy as np

from archfront.evolution.arrays import Indexes
from archfront.objectives.catalogue import BUILT_IN, COSTS, FALLBACK_RANKING_OBJECTIVES, RANKING_OBJECTIVES
from archfront.store.run import StoredRun
from archfront.tables.directions import is_error_name


def quality_column(run: StoredRun) -> int:
    """Return the column by which winners are ranked: that of `--by`, or else the best guide to accuracy."""
    searched = run.config.objectives
    qualities = [name for name in searched if not is_cost(run, name)]
    maximized = [info for info in run.plan.columns if info.maximize]
    from_tables = [info.name for info in maximized if info.kind == "table" and info.name not in BUILT_IN]
    higher = [info.name for info in maximized]
    told = [name for name in run.config.told if name in higher or is_error_name(name)]
    preferred = [*told, *RANKING_OBJECTIVES, *from_tables, *FALLBACK_RANKING_OBJECTIVES, *higher, *qualities, *searched]
    return run.names.index(run.config.by or next(name for name in preferred if name in searched))


def cost_column(run: StoredRun) -> int | None:
    """Return the minimised objective over which winners are spread, if there is one."""
    columns = [column for column in range(len(run.config.objectives)) if column != quality_column(run)]
    minimized = [column for column in columns if not run.plan.columns[column].maximize]
    costs = [column for column in minimized if is_cost(run, run.names[column])]
    return next(iter(costs or minimized), None)


def preferred_rows(run: StoredRun, rows: Indexes, count: int) -> list[int]:
    """Return the first `count` of `rows` in the order in which a budget takes them, on the page and in `export`.

    Winner 1 leads, and then quality decides. A tie goes to the lower cost, and then to the other objectives.
    """
    values, cost = run.trials.values[rows], cost_column(run)
    deciding = [quality_column(run), *([] if cost is None else [cost]), *range(len(run.config.objectives))]
    is_first = np.isin(rows, [run.row_of[arch] for arch in run.results.winners[:1]])
    keys = [~is_first, *(run.plan.columns[column].sign * values[:, column] for column in deciding), rows]
    return rows[np.lexsort(keys[::-1])[:count]].tolist()


def is_cost(run: StoredRun, name: str) -> bool:
    """Tell whether a column is a size or a latency."""
    return name in COSTS or name in run.plan.profiles
