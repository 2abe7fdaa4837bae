"""`--start-from`: reuse the trials of earlier runs and tables. Only their cheap objectives are computed again."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.common.folders import user_path
from archfront.common.messages import notice
from archfront.evolution.arrays import Values
from archfront.network.layout import Genes
from archfront.objectives.objective import Objective
from archfront.problem.config import RunConfig
from archfront.problem.evaluator import Evaluator
from archfront.problem.problem import Problem
from archfront.problem.resolve import space_of
from archfront.store.database import FILE, Trials
from archfront.store.records import Source, WarmStart
from archfront.store.run import StoredRun
from archfront.tables.architectures import read_architectures
from archfront.tables.published import table_path

RELATIVE_TOLERANCE = 1e-3
"""How far a value that is computed again may lie from the given one, before the user is told."""


class EarlierTrials(NamedTuple):
    """The distinct architectures of an earlier run or a table, the most promising first where that is known."""

    name: str
    genes: Genes
    columns: dict[str, Values]
    """Its values of this search's columns, with NaN where it has none."""
    scale: dict[str, tuple[float, float]]
    """The ranges of objectives that it found by sampling, which need not be sampled again."""

    def take(self, rows: NDArray[np.bool_]) -> "EarlierTrials":
        return self._replace(genes=self.genes[rows], columns={name: each[rows] for name, each in self.columns.items()})


def read_earlier(name: str, problem: Problem) -> EarlierTrials:
    """Read a run or a table, and keep the architectures that this search covers."""
    path = user_path(name)
    folder = path.parent if path.name == FILE else path
    earlier = _read_run(name, StoredRun(folder), problem) if (folder / FILE).is_file() else _read_table(name, problem)
    is_inside = problem.contains(earlier.genes)
    if not is_inside.any():
        raise InputError(f"--start-from: no architecture of {name} has a size, or a table's row, that is searched here")
    if outside := int((~is_inside).sum()):
        notice(f"{outside} of the architectures of {name} are outside this search, and are left out")
    return earlier.take(is_inside)


def reuse(
    sources: Sequence[EarlierTrials], problem: Problem, evaluator: Evaluator, config: RunConfig
) -> tuple[WarmStart, Trials]:
    """Make trials of the architectures that have every expensive value. The rest lead the first generation.

    Where two sources have one architecture, the first that has all its values counts.
    """
    expensive = [objective for objective in problem.objectives if objective.is_expensive]
    start, rows, errors = WarmStart(), [np.empty((0, len(problem.names)))], []
    taken: dict[str, None] = {}
    lacking: dict[str, None] = {}
    for source in sources:
        archs, gaps = (
            problem.space.texts(source.genes),
            {each.name: _missing_values(source, each) for each in expensive},
        )
        is_new = np.array([arch not in taken for arch in archs])
        is_complete = is_new & ~np.any([np.zeros_like(is_new), *gaps.values()], axis=0)
        lacking |= dict.fromkeys(arch for arch, lacks in zip(archs, is_new & ~is_complete, strict=True) if lacks)
        if count := int((is_new & ~is_complete).sum()):
            missing = " or ".join(name for name, gap in gaps.items() if gap[is_new].any())
            notice(f"{source.name} has no {missing} to reuse for {count} architectures, so they only lead the search")
        if is_complete.any():
            complete = source.take(is_complete)
            given = {objective.name: complete.columns[objective.name] for objective in expensive}
            evaluator.remember(complete.genes, given)
            values, reasons = evaluator(problem.objectives, complete.genes, given)
            rows.append(values)
            errors += reasons
            taken |= dict.fromkeys(problem.space.texts(complete.genes))
            start.sources.append(Source(name=source.name, trials=len(values), columns=list(given)))
            _note_reuse(complete, dict(zip(problem.names, values.T, strict=True)), list(given))
    start.untried = _leading([arch for arch in lacking if arch not in taken], config)
    return start, Trials(np.zeros(len(taken), dtype=np.int64), list(taken), np.vstack(rows), errors)


def _missing_values(source: EarlierTrials, objective: Objective) -> NDArray[np.bool_]:
    """Tell which rows lack a reusable value. One that was measured with shared weights holds only for those."""
    if objective.name not in source.columns or objective.adapt:
        return np.ones(len(source.genes), dtype=bool)
    return np.isnan(source.columns[objective.name])


def _leading(untried: list[str], config: RunConfig) -> list[str]:
    """Return those to evaluate first: all of them, unless that would leave nothing of the budget to search with."""
    if len(untried) < (config.budget or np.inf) and len(untried) <= 10 * config.population:
        return untried
    notice(f"only the first {config.population} of those are evaluated")
    return untried[: config.population]


def _note_reuse(source: EarlierTrials, now: dict[str, Values], given: list[str]) -> None:
    whose = f"Their {', '.join(given)} is as it says, unchecked, and the rest" if given else "Every value"
    notice(f"{source.name} gives {len(source.genes)} of the trials, outside the budget. {whose} was computed here")
    for name, before in source.columns.items():
        if differing := int((np.abs(now[name] - before) > RELATIVE_TOLERANCE * np.abs(before)).sum()):
            notice(f"the {name} computed here differs from that of {source.name} in {differing} of them")


def _read_table(name: str, problem: Problem) -> EarlierTrials:
    """Read a table. Repeated measurements are averaged, as in `--table`."""
    file = read_architectures(table_path(name))
    genes = file.genes(problem.space)
    _, first, repeats = np.unique(genes, axis=0, return_index=True, return_inverse=True)
    order, columns = np.argsort(first), {}
    for title in problem.names:
        # Beside `top1_search`, a run's `top1` is on the test images.
        found = (file.table.find(each) for each in (f"{title}_search", title))
        if (column := next((each for each in found if each is not None), None)) is not None:
            numbers = file.table.numbers(column, allow_missing=True)
            counts = np.bincount(repeats, ~np.isnan(numbers))
            columns[title] = (np.bincount(repeats, np.nan_to_num(numbers)) / np.where(counts, counts, np.nan))[order]
    return EarlierTrials(name, genes[first[order]], columns, {})


def _read_run(name: str, run: StoredRun, problem: Problem) -> EarlierTrials:
    """Read a run, front first. Its failed trials are left out, since their cause may have been fixed."""
    if run.config.space != problem.config.space:
        raise InputError(f"--start-from: {name} searched the space {run.config.space}, not {problem.config.space}")
    trials = run.trials
    succeeded = np.flatnonzero([not error for error in trials.errors])
    if not len(succeeded):
        raise InputError(f"--start-from: {name} has no trial that succeeded")
    trials = trials.take(np.concatenate([run.front, np.setdiff1d(succeeded, run.front)]))
    genes = problem.space.parse_all(trials.archs)
    if setting := _differing_option(run, problem):
        notice(f"{name} had other --{setting}, so none of its values is reused")
        return EarlierTrials(name, genes, {}, {})
    columns = {title: each for title, each in zip(run.names, trials.values.T, strict=True) if title in problem.names}
    sampled = [title for title in columns if title not in (*run.config.range, *run.config.told)]
    scale = {title: ends for title, ends in zip(run.names, run.plan.scale, strict=False) if title in sampled}
    return EarlierTrials(name, genes, columns, scale)


def _differing_option(run: StoredRun, problem: Problem) -> str | None:
    """Name an option by which an architecture was another network in `run`, or was measured on other images."""
    before, now = run.config, problem.config
    space = space_of(before, run.plan.classes, small_images=run.plan.small_images)
    for name in ("classes", "resolution", "stem"):
        if getattr(space, name, None) != getattr(problem.space, name, None):
            return name
    names = ["data", "weights", "epochs"]
    if data := problem.context.data:
        if run.plan.images and not run.was_searched_on(data):
            return "data"
        # It decides which images are held out.
        names.append("seed")
    return next((name for name in names if getattr(before, name) != getattr(now, name)), None)
