"""Selectors × seeds × objective counts, on equal budgets. Each run is stored as it finishes."""

from dataclasses import dataclass
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, NamedTuple, get_args

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from archfront.common.errors import InputError, unknown_name
from archfront.common.files import digest, read_document, write_document
from archfront.common.folders import refuse_overwriting, shell_path
from archfront.common.messages import log, progress
from archfront.evolution.hypervolume import hypervolume
from archfront.evolution.selectors.astar import Diversity
from archfront.evolution.selectors.catalogue import SELECTORS, SelectorSettings
from archfront.problem.from_settings import search_problem
from archfront.problem.settings import MAX_BUDGET, MAX_POPULATION, Commas, Names, ProblemSettings
from archfront.store.database import sole_writer
from archfront.studies.arenas import TEST_PROBLEMS, Arena, pymoo_arena, space_arena
from archfront.studies.contests import EFFORT, UNIFORM_POINTS, Contest, search_contest, uniform_contest

UNIFORM = "uniform"
OUTPUTS = ("runs.csv", "summary.csv", "report.html")
FEWEST_GENERATIONS, GENERATIONS, POPULATION = 15, 30, 40
ALPHAS, NORMS = (-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0), (1.0, 2.0, np.inf)


class CompareSettings(ProblemSettings):
    problem: str | None = None
    selectors: Annotated[Names, Field(min_length=1)] = tuple(SELECTORS)
    counts: Annotated[tuple[Annotated[int, Field(ge=2, le=15)], ...], Commas] = ()
    seeds: int = Field(default=15, ge=1, le=10_000)
    budget: int | None = Field(default=None, ge=1, le=MAX_BUDGET)
    population: int | None = Field(default=None, ge=2, le=MAX_POPULATION)
    ablation: bool = True


class Entry(NamedTuple):
    objectives: int
    selector: SelectorSettings
    seed: int


class Identity(BaseModel):
    """What the stored runs of a folder have in common."""

    model_config = ConfigDict(extra="forbid")

    version: int = 1
    settings: str


@dataclass
class Comparison:
    settings: CompareSettings
    arenas: dict[int, Arena]
    outcomes: dict[Entry, Contest]

    @property
    def problem(self) -> str:
        return self.settings.problem or self.settings.space or ""

    @property
    def seeds(self) -> range:
        return range(self.settings.seed, self.settings.seed + self.settings.seeds)

    @property
    def contenders(self) -> list[SelectorSettings]:
        return [SelectorSettings(selector=name) for name in self.settings.selectors]

    @property
    def ablated(self) -> list[SelectorSettings]:
        if not self.settings.ablation:
            return []
        readings = product(get_args(Diversity), ALPHAS)
        by_alpha = [SelectorSettings(selector="astar", alpha=alpha, diversity=reading) for reading, alpha in readings]
        return [*by_alpha, *(SelectorSettings(selector="astar", p=p) for p in NORMS)]

    def population(self, objectives: int) -> int:
        """The paper keeps 20 at four objectives and 25 above."""
        return self.settings.population or (POPULATION if self.problem != UNIFORM else 20 if objectives <= 4 else 25)

    def series(self, objectives: int, selector: SelectorSettings, figure: str) -> list[float]:
        """A figure for each seed."""
        values = (self.outcomes[Entry(objectives, selector, seed)].figures.get(figure) for seed in self.seeds)
        return [np.nan if value is None else value for value in values]


def run_comparison(comparison: Comparison, folder: Path) -> None:
    settings = comparison.settings
    counts, selectors = settings.counts, [*comparison.contenders, *comparison.ablated]
    entries = [Entry(count, selector, seed) for seed, count, selector in product(comparison.seeds, counts, selectors)]
    with sole_writer(folder), settings.executor() as executor:
        _claim(folder, comparison)
        files = {entry: folder / "runs" / _file_name(comparison, entry) for entry in entries}
        outcomes = {entry: outcome for entry, file in files.items() if (outcome := _stored(file))}
        left = [entry for entry in entries if entry not in outcomes]
        if outcomes:
            log.info("%d of the %d runs are already finished.", len(outcomes), len(entries))
        try:
            with progress("Comparing", len(entries), len(outcomes)) as advance:
                for entry, outcome in zip(left, executor(partial(_contest, comparison), left), strict=True):
                    write_document(files[entry], outcome)
                    outcomes[entry] = outcome
                    advance(1)
        except KeyboardInterrupt:
            out = shell_path(folder)
            log.info("Stopped. Finished runs are kept; the same command with --out %s goes on from them.", out)
            raise
    comparison.outcomes = {entry: outcomes[entry] for entry in entries}
    for count, arena in comparison.arenas.items():
        if arena.is_complete and arena.true_front is not None:
            best = hypervolume(arena.true_front, effort=EFFORT).value
            for outcome in (outcome for entry, outcome in outcomes.items() if entry.objectives == count):
                outcome.figures["hypervolume_gap"] = 1 - (outcome.figures["hypervolume"] or 0) / best


def _file_name(comparison: Comparison, entry: Entry) -> str:
    """A changed table or profile changes the name, so that runs of the old one are never taken for the new.

    Stored comparisons are found by it, so its spelling must not change.
    """
    arena = comparison.arenas.get(entry.objectives)
    inputs = f"({np.array(arena.scale, dtype=float).tolist()}, '{arena.tables}')" if arena else None
    return digest(f"({entry.objectives}, {entry.selector.key}, {entry.seed}, {inputs})") + ".json"


def _contest(comparison: Comparison, entry: Entry) -> Contest:
    population = comparison.population(entry.objectives)
    if comparison.problem == UNIFORM:
        return uniform_contest(entry.objectives, entry.selector, population, entry.seed)
    assert comparison.settings.budget
    return search_contest(
        comparison.arenas[entry.objectives], entry.selector, population, comparison.settings.budget, entry.seed
    )


def prepare_comparison(settings: CompareSettings) -> Comparison:
    settings = settings.anchored().changed(
        selectors=tuple(dict.fromkeys(settings.selectors)), counts=tuple(sorted(set(settings.counts)))
    )
    for name in settings.selectors:
        SelectorSettings(selector=name).make_selector(0)
    if settings.problem not in (None, UNIFORM, *TEST_PROBLEMS):
        raise unknown_name("problem", settings.problem, [UNIFORM, *TEST_PROBLEMS])
    if settings.problem:
        if given := [field for field in ("space", "objectives", "table", "max", "min") if getattr(settings, field)]:
            raise InputError(f"--problem {settings.problem} has objectives of its own, so --{given[0]} has no use")
        settings = settings.changed(counts=settings.counts or (4, 5, 6))
    if settings.problem == UNIFORM:
        if settings.budget or (settings.population or 0) >= UNIFORM_POINTS:
            raise InputError(
                f"--problem uniform makes one pick of --population from {UNIFORM_POINTS} points, and has no budget"
            )
        return Comparison(settings, {}, {})

    population = settings.population or (
        min(POPULATION, max(2, settings.budget // FEWEST_GENERATIONS)) if settings.budget else POPULATION
    )
    settings = settings.changed(population=population, budget=settings.budget or GENERATIONS * population)
    if (settings.budget or 0) < (fewest := FEWEST_GENERATIONS * population):
        raise InputError(
            f"selectors differ only over {FEWEST_GENERATIONS} generations or more: "
            f"raise --budget to {fewest}, or lower --population"
        )
    if settings.problem:
        return Comparison(settings, {count: pymoo_arena(settings.problem, count) for count in settings.counts}, {})
    settings = search_problem(settings).settings
    names = settings.objectives or ()
    if max(counts := settings.counts or (len(names),)) > len(names):
        raise InputError(f"--counts takes the first {max(counts)} of --objectives, and there are {len(names)}")
    arenas = {
        count: space_arena(settings.changed(objectives=names[:count], maximize=_among(settings, names[count:])))
        for count in counts
    }
    return Comparison(settings.changed(counts=counts), arenas, {})


def _among(settings: CompareSettings, unused: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in settings.maximize if name not in unused or name in settings.max | settings.min)


def _claim(folder: Path, comparison: Comparison) -> None:
    """Runs are kept for a later command only if they are of the same problem; it may add selectors and seeds."""
    shared = comparison.settings.changed(selectors=(), counts=(), seeds=None, seed=None, ablation=None)
    identity, path = Identity(settings=shared.toml()), folder / "comparison.json"
    if not path.exists():
        refuse_overwriting(folder, OUTPUTS)
        write_document(path, identity)
    elif read_document(path, Identity, "comparison") != identity:
        raise InputError(f"{folder} holds a comparison of another problem, budget or population; choose another --out")


def _stored(file: Path) -> Contest | None:
    return read_document(file, Contest, "stored run (delete it to run it again)") if file.exists() else None
