"""`--start-from`: the trials of earlier runs and tables become a run's first, and only what is free is computed."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.common.folders import user_path
from archfront.common.messages import notice
from archfront.evolution.arrays import Values
from archfront.evolution.listed import Listed
from archfront.network.layout import Genes
from archfront.objectives.objective import Objective
from archfront.problem.evaluator import Evaluator
from archfront.problem.from_settings import space_of
from archfront.problem.problem import Problem
from archfront.problem.settings import Settings
from archfront.store.database import FILE, Trials
from archfront.store.run import StoredRun
from archfront.store.trial_records import Source, Start
from archfront.tables.architectures import read_architectures
from archfront.tables.published import table_path

# A cheap value that is further than this from the source's is worth a word.
SAME_SHARE = 1e-3


class Earlier(NamedTuple):
    """Distinct architectures, the most promising first where that is known."""

    name: str
    genes: Genes
    columns: dict[str, Values]
    """What it says of the search's own columns. NaN where it does not say."""
    scale: dict[str, tuple[float, float]]
    """Where it paid for a sample to find one."""

    def take(self, rows: NDArray[np.bool_]) -> "Earlier":
        return self._replace(genes=self.genes[rows], columns={name: each[rows] for name, each in self.columns.items()})


def read_earlier(name: str, problem: Problem[Settings]) -> Earlier:
    path = user_path(name)
    folder = path.parent if path.name == FILE else path
    earlier = _of_run(name, StoredRun(folder), problem) if (folder / FILE).is_file() else _of_table(name, problem)
    is_inside = is_searched(problem, earlier.genes)
    if not is_inside.any():
        raise InputError(f"--start-from: no architecture of {name} has a size, or a table's row, that is searched here")
    if outside := int((~is_inside).sum()):
        notice(f"{outside} of the architectures of {name} are outside this search, and are left out")
    return earlier.take(is_inside)


def is_searched(problem: Problem[Settings], genes: Genes) -> NDArray[np.bool_]:
    """Whether each has one of the search's sizes, and is in its tables if it keeps to any."""
    if isinstance(problem.variation, Listed):
        return np.array([row.tobytes() in problem.variation.keys for row in genes], dtype=bool)
    proposable, choices = genes.copy(), problem.space.choices
    for gene in problem.space.shape_genes:
        proposable[~np.isin(genes[:, gene], choices[gene]), gene] = choices[gene][0]
    # A gene that follows from the others has values beyond its choices, and gets them back here.
    return (problem.space.canonical(proposable) == genes).all(axis=1)


def reuse(sources: Sequence[Earlier], problem: Problem[Settings], evaluator: Evaluator) -> tuple[Start, Trials]:
    """Where two sources have one architecture, the first that has all its expensive values counts."""
    paid = [objective for objective in problem.objectives if objective.job_size]
    start, rows, errors = Start(), [np.empty((0, len(problem.names)))], []
    taken: dict[str, None] = {}
    lacking: dict[str, None] = {}
    for source in sources:
        archs, gaps = problem.space.texts(source.genes), {each.name: _gaps(source, each) for each in paid}
        is_new = np.array([arch not in taken for arch in archs])
        is_whole = is_new & ~np.any([np.zeros_like(is_new), *gaps.values()], axis=0)
        lacking |= dict.fromkeys(arch for arch, lacks in zip(archs, is_new & ~is_whole, strict=True) if lacks)
        if count := int((is_new & ~is_whole).sum()):
            missing = " or ".join(name for name, gap in gaps.items() if gap[is_new].any())
            notice(f"{source.name} has no {missing} to reuse for {count} architectures, so they only lead the search")
        if is_whole.any():
            whole = source.take(is_whole)
            given = {objective.name: whole.columns[objective.name] for objective in paid}
            evaluator.remember(whole.genes, given)
            values, reasons = evaluator(problem.objectives, whole.genes, given)
            rows.append(values)
            errors += reasons
            taken |= dict.fromkeys(problem.space.texts(whole.genes))
            start.sources.append(Source(name=source.name, trials=len(values), columns=list(given)))
            _say_what_is_reused(whole, dict(zip(problem.names, values.T, strict=True)), list(given))
    start.untried = _leading([arch for arch in lacking if arch not in taken], problem.settings)
    return start, Trials(np.zeros(len(taken), dtype=np.int64), list(taken), np.vstack(rows), errors)


def _gaps(source: Earlier, objective: Objective) -> NDArray[np.bool_]:
    """Values under shared weights hold only for those weights."""
    if objective.name not in source.columns or objective.adapt:
        return np.ones(len(source.genes), dtype=bool)
    return np.isnan(source.columns[objective.name])


def _leading(untried: list[str], settings: Settings) -> list[str]:
    """All of them, unless that would leave nothing of the budget to search with."""
    if len(untried) < (settings.budget or np.inf) and len(untried) <= 10 * (settings.population or 1):
        return untried
    notice(f"only the first {settings.population} of those are evaluated")
    return untried[: settings.population]


def _say_what_is_reused(source: Earlier, now: dict[str, Values], given: list[str]) -> None:
    whose = f"Their {', '.join(given)} is as it says, unchecked, and the rest" if given else "Every value"
    notice(f"{source.name} gives {len(source.genes)} of the trials, outside the budget. {whose} was computed here")
    for name, before in source.columns.items():
        if differing := int((np.abs(now[name] - before) > SAME_SHARE * np.abs(before)).sum()):
            notice(f"the {name} computed here differs from that of {source.name} in {differing} of them")


def _of_table(name: str, problem: Problem[Settings]) -> Earlier:
    """Repeated measurements are averaged, as in `--table`."""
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
    return Earlier(name, genes[first[order]], columns, {})


def _of_run(name: str, run: StoredRun, problem: Problem[Settings]) -> Earlier:
    """Its failed trials are left out, since what failed may have been mended."""
    if run.settings.space != problem.settings.space:
        raise InputError(f"--start-from: {name} searched the space {run.settings.space}, not {problem.settings.space}")
    trials = run.trials
    sound = np.flatnonzero([not error for error in trials.errors])
    if not len(sound):
        raise InputError(f"--start-from: {name} has no trial that succeeded")
    trials = trials.take(np.concatenate([run.front, np.setdiff1d(sound, run.front)]))
    genes = problem.space.parse_all(trials.archs)
    if setting := _other_networks(run, problem):
        notice(f"{name} had other --{setting}, so none of its values is reused")
        return Earlier(name, genes, {}, {})
    columns = {title: each for title, each in zip(run.names, trials.values.T, strict=True) if title in problem.names}
    sampled = [title for title in columns if title not in (*run.settings.range, *(run.settings.told or ()))]
    scale = {title: ends for title, ends in zip(run.names, run.plan.scale, strict=False) if title in sampled}
    return Earlier(name, genes, columns, scale)


def _other_networks(run: StoredRun, problem: Problem[Settings]) -> str | None:
    """The setting by which one architecture is another network there, or was measured on other images."""
    before, now = run.settings, problem.settings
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
