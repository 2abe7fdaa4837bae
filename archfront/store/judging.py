"""Which of a run's columns judges its winners, and which are costs."""

from archfront.objectives.catalogue import BUILT_IN, COSTS, GRAPH_JUDGES, JUDGES
from archfront.store.run import StoredRun
from archfront.tables.directions import says_error


def judge_of(run: StoredRun) -> int:
    """The column by which winners are picked."""
    searched = run.names[: len(run.goal.signs)]
    qualities = [name for name in searched if not is_cost(run, name)]
    maximized = [about for about in run.plan.columns if about.maximize]
    from_tables = [about.name for about in maximized if about.kind == "table" and about.name not in BUILT_IN]
    higher = [about.name for about in maximized]
    told = [name for name in run.settings.told or () if name in higher or says_error(name)]
    preferred = [*told, *JUDGES, *from_tables, *GRAPH_JUDGES, *higher, *qualities, *searched]
    return run.names.index(run.settings.by or next(name for name in preferred if name in searched))


def cost_of(run: StoredRun) -> int | None:
    """The column along which winners step down."""
    columns = [column for column in range(len(run.goal.signs)) if column != judge_of(run)]
    minimized = [column for column in columns if not run.plan.columns[column].maximize]
    return next(iter([column for column in minimized if is_cost(run, run.names[column])] or minimized), None)


def is_cost(run: StoredRun, name: str) -> bool:
    return name in COSTS or name in run.plan.profiles
