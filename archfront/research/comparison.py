"""Selectors × seeds × objective counts, on equal budgets. Each run is stored as it finishes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_args

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat

from archfront.common.amounts import parse_amount
from archfront.common.errors import InputError, unknown_name
from archfront.common.files import digest, read_document, write_document
from archfront.common.folders import refuse_overwriting, shell_path
from archfront.common.messages import log, notice, progress
from archfront.evolution.arrays import Costs
from archfront.evolution.goal import Goal
from archfront.evolution.hypervolume import hypervolume
from archfront.evolution.pareto import non_dominated
from archfront.evolution.selectors.astar import Diversity
from archfront.evolution.selectors.catalogue import SELECTORS, SelectorSettings
from archfront.problem.from_settings import search_problem
from archfront.problem.settings import MAX_BUDGET, MAX_POPULATION, Commas, Names, ProblemSettings
from archfront.research.arenas import TEST_PROBLEMS, TRUE_FRONT_POINTS, Arena, pymoo_arena, space_arena
from archfront.research.contenders import Contender, built_in, find_contender
from archfront.research.contests import (
    EFFORT,
    UNIFORM_POINTS,
    Contest,
    Trials,
    Yardstick,
    distances,
    search_contest,
    uniform_contest,
)
from archfront.store.database import sole_writer

UNIFORM = "uniform"
OUTPUTS = ("runs.csv", "summary.csv", "pairs.csv", "trials.csv", "summary.tex", "pairs.tex", "report.html", "figures")
FEWEST_GENERATIONS, GENERATIONS, POPULATION = 15, 30, 40
ALPHAS, NORMS = (-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0), (1.0, 2.0, np.inf)
SMS_IS_SLOW_FROM = 6

Amount = Annotated[FiniteFloat, BeforeValidator(lambda value: parse_amount(str(value)))]


class CompareSettings(ProblemSettings):
    problem: str | None = None
    selectors: Annotated[Names, Field(min_length=1)] = tuple(SELECTORS)
    counts: Annotated[tuple[Annotated[int, Field(ge=2, le=15)], ...], Commas] = ()
    seeds: int = Field(default=15, ge=1, le=10_000)
    budget: int | None = Field(default=None, ge=1, le=MAX_BUDGET)
    population: int | None = Field(default=None, ge=2, le=MAX_POPULATION)
    ablation: bool = True
    screen: Literal["auto", "none", "gain", "gp", "ridge", "rbf"] | None = None
    ref: Annotated[tuple[Amount, ...], Commas] = ()


class Entry(NamedTuple):
    objectives: int
    contender: Contender
    seed: int


class Identity(BaseModel):
    """What the stored runs of a folder have in common."""

    model_config = ConfigDict(extra="forbid")

    version: int = 1
    settings: str


@dataclass
class Comparison:
    settings: CompareSettings
    contenders: list[Contender]
    arenas: dict[int, Arena]
    outcomes: dict[Entry, Contest] = field(default_factory=dict)
    folder: Path = Path()
    is_front_pooled: bool = False
    """Whether distances are to the best of all runs together, for lack of a true front."""

    @property
    def problem(self) -> str:
        return self.settings.problem or self.settings.space or ""

    @property
    def seeds(self) -> range:
        return range(self.settings.seed, self.settings.seed + self.settings.seeds)

    @cached_property
    def ablated(self) -> list[Contender]:
        if not self.settings.ablation:
            return []
        readings = product(get_args(Diversity), ALPHAS)
        by_alpha = [SelectorSettings(selector="astar", alpha=alpha, diversity=reading) for reading, alpha in readings]
        by_norm = [SelectorSettings(selector="astar", p=p) for p in NORMS]
        return [built_in(options, self.settings.screen) for options in (*by_alpha, *by_norm)]

    def names(self, objectives: int) -> list[str]:
        arena = self.arenas.get(objectives)
        return arena.names if arena else [f"f{number + 1}" for number in range(objectives)]

    def ref(self, objectives: int) -> tuple[float, ...]:
        """In the objectives' own units and signs. Empty unless the user gave one."""
        return (self.settings.ref * objectives)[:objectives]

    def yardstick(self, objectives: int) -> Yardstick:
        arena = self.arenas.get(objectives)
        goal = arena.goal if arena else Goal([1] * objectives)
        if ref := self.ref(objectives):
            return Yardstick(goal, goal.costs, goal.costs(np.array(ref)))
        return Yardstick(goal, arena.on_scale if arena else goal.costs)

    def trials_file(self, entry: Entry) -> Path:
        return self.folder / "trials" / f"{_file_name(self, entry)}.npz"

    def trials(self, entry: Entry) -> Trials | None:
        """A run of version 1 kept none."""
        return Trials.load(self.trials_file(entry)) if self.outcomes[entry].version > 1 else None

    def population(self, objectives: int) -> int:
        """The paper keeps 20 at four objectives and 25 above."""
        return self.settings.population or (POPULATION if self.problem != UNIFORM else 20 if objectives <= 4 else 25)

    def series(self, objectives: int, contender: Contender, figure: str) -> list[float]:
        """A figure for each seed."""
        values = (self.outcomes[Entry(objectives, contender, seed)].figures.get(figure) for seed in self.seeds)
        return [np.nan if value is None else value for value in values]


def run_comparison(comparison: Comparison, folder: Path) -> None:
    settings, comparison.folder = comparison.settings, folder
    counts, selectors = settings.counts, [*comparison.contenders, *comparison.ablated]
    entries = [Entry(count, selector, seed) for seed, count, selector in product(comparison.seeds, counts, selectors)]
    with sole_writer(folder), settings.executor() as executor:
        _claim(folder, comparison)
        files = {entry: folder / "runs" / f"{_file_name(comparison, entry)}.json" for entry in entries}
        outcomes = _reusable(comparison, {entry: _stored(file) for entry, file in files.items()})
        left = [entry for entry in entries if entry not in outcomes]
        if outcomes:
            log.info("%d of the %d runs are already finished.", len(outcomes), len(entries))
        try:
            with progress("Comparing", len(entries), len(outcomes)) as advance:
                for entry, (outcome, trials) in zip(left, executor(partial(_contest, comparison), left), strict=True):
                    trials.save(comparison.trials_file(entry))
                    write_document(files[entry], outcome)
                    outcomes[entry] = outcome
                    advance(1)
        except KeyboardInterrupt:
            out = shell_path(folder)
            log.info("Stopped. Finished runs are kept; the same command with --out %s goes on from them.", out)
            raise
    comparison.outcomes = {entry: outcomes[entry] for entry in entries}
    for count in counts:
        _measure_together(comparison, count)


def _reusable(comparison: Comparison, stored: Mapping[Entry, Contest | None]) -> dict[Entry, Contest]:
    """A run of version 1 has no trials to measure against --ref, and its screen must not be mixed with today's."""
    renewed = {entry.contender for entry, outcome in stored.items() if not outcome or outcome.version > 1}

    def serves(entry: Entry, outcome: Contest) -> bool:
        if outcome.version > 1:
            return comparison.trials_file(entry).exists()
        return not comparison.settings.ref and not (entry.contender.screen == "gain" and entry.contender in renewed)

    return {entry: outcome for entry, outcome in stored.items() if outcome and serves(entry, outcome)}


def _measure_together(comparison: Comparison, count: int) -> None:
    """The figures that depend on --ref or on the other runs, and so are not stored."""
    outcomes = {entry: outcome for entry, outcome in comparison.outcomes.items() if entry.objectives == count}
    arena, yardstick = comparison.arenas.get(count), comparison.yardstick(count)
    if comparison.settings.ref:
        for entry, outcome in outcomes.items():
            yardstick.measure(outcome, Trials.load(comparison.trials_file(entry)), comparison.population(count))
    if not any(outcome.figures["hypervolume"] for outcome in outcomes.values()):
        log.warning("at %d objectives no run found a point that beats the reference point; change --ref", count)
    if not arena:
        return
    most = max(outcome.evaluations for outcome in outcomes.values())
    if short := {entry.contender.name for entry, outcome in outcomes.items() if outcome.evaluations < most}:
        log.warning("%s stopped proposing new points before the budget was spent", ", ".join(sorted(short)))
    if arena.is_complete and arena.true_front is not None:
        best = hypervolume(yardstick.costs(arena.off_scale(arena.true_front)), yardstick.reference, EFFORT).value
        for outcome in outcomes.values() if best else ():
            outcome.figures["hypervolume_gap"] = 1 - (outcome.figures["hypervolume"] or 0) / best
    compared = [entry for entry in outcomes if entry.contender in comparison.contenders]
    if arena.true_front is None and all(outcomes[entry].version > 1 for entry in compared):
        fronts = {entry: _front(arena, Trials.load(comparison.trials_file(entry))) for entry in compared}
        pooled = np.unique(np.concatenate(list(fronts.values())), axis=0)
        pooled = np.random.default_rng(0).permutation(pooled[non_dominated(pooled)])[:TRUE_FRONT_POINTS]
        for entry, front in fronts.items():
            outcomes[entry].figures |= distances(front, pooled)
        comparison.is_front_pooled = True


def _front(arena: Arena, trials: Trials) -> Costs:
    found = arena.scaled(arena.goal.batch(trials.genes, trials.values))
    return found[non_dominated(found)]


def _file_name(comparison: Comparison, entry: Entry) -> str:
    """A changed table or profile changes the name, so that runs of the old one are never taken for the new.

    Stored comparisons are found by it, so its spelling must not change.
    """
    arena = comparison.arenas.get(entry.objectives)
    inputs = f"({np.array(arena.scale, dtype=float).tolist()}, '{arena.tables}')" if arena else None
    return digest(f"({entry.objectives}, {entry.contender.key}, {entry.seed}, {inputs})")


def _contest(comparison: Comparison, entry: Entry) -> tuple[Contest, Trials]:
    population = comparison.population(entry.objectives)
    if comparison.problem == UNIFORM:
        return uniform_contest(entry.objectives, entry.contender, population, entry.seed)
    assert comparison.settings.budget
    return search_contest(
        comparison.arenas[entry.objectives], entry.contender, population, comparison.settings.budget, entry.seed
    )


def prepare_comparison(settings: CompareSettings, given: Mapping[str, Any]) -> Comparison:
    """`given` has the selectors that were passed as objects, by their labels."""
    comparison = _posed(
        settings, [find_contender(name, given, settings.screen) for name in dict.fromkeys(settings.selectors)]
    )
    settings, most = comparison.settings, max(comparison.settings.counts)
    if settings.ref and len(settings.ref) not in (1, most, len(settings.objectives or ())):
        names = ", ".join(comparison.names(most))
        raise InputError(f"--ref needs one number for all objectives, or {most}: one for each of {names}")
    outside = [contender for contender in comparison.contenders if contender.library]
    if settings.problem == UNIFORM and (outside or settings.screen not in (None, "auto", "none")):
        unfit = outside[0].name if outside else f"--screen {settings.screen}"
        raise InputError(f"--problem uniform is one pick and no search, so {unfit} has no part in it")
    if outside and settings.screen not in (None, "auto", "none"):
        notice(f"--screen does not reach into whole algorithms: {', '.join(each.name for each in outside)}")
    if most >= SMS_IS_SLOW_FROM and "pymoo:sms" in settings.selectors:
        notice(f"pymoo:sms takes exact hypervolumes, which are very slow from {SMS_IS_SLOW_FROM} objectives up")
    return comparison


def _posed(settings: CompareSettings, contenders: list[Contender]) -> Comparison:
    settings = settings.anchored().changed(
        selectors=tuple(dict.fromkeys(settings.selectors)), counts=tuple(sorted(set(settings.counts)))
    )
    if settings.problem not in (None, UNIFORM, *TEST_PROBLEMS):
        raise unknown_name("problem", settings.problem, [UNIFORM, *TEST_PROBLEMS])
    if settings.problem:
        if given := [name for name in ("space", "objectives", "table", "max", "min") if getattr(settings, name)]:
            raise InputError(f"--problem {settings.problem} has objectives of its own, so --{given[0]} has no use")
        settings = settings.changed(counts=settings.counts or (4, 5, 6))
    if settings.problem == UNIFORM:
        if settings.budget or (settings.population or 0) >= UNIFORM_POINTS:
            raise InputError(
                f"--problem uniform makes one pick of --population from {UNIFORM_POINTS} points, and has no budget"
            )
        return Comparison(settings, contenders, {})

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
        arenas = {count: pymoo_arena(settings.problem, count) for count in settings.counts}
        return Comparison(settings, contenders, arenas)
    settings = search_problem(settings).settings
    names = settings.objectives or ()
    if max(counts := settings.counts or (len(names),)) > len(names):
        raise InputError(f"--counts takes the first {max(counts)} of --objectives, and there are {len(names)}")
    arenas = {
        count: space_arena(settings.changed(objectives=names[:count], maximize=_among(settings, names[count:])))
        for count in counts
    }
    return Comparison(settings.changed(counts=counts), contenders, arenas)


def _among(settings: CompareSettings, unused: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in settings.maximize if name not in unused or name in settings.max | settings.min)


def _claim(folder: Path, comparison: Comparison) -> None:
    """Runs are kept for a later command only if they are of the same problem; it may add selectors and seeds."""
    shared = comparison.settings.changed(
        selectors=(), counts=(), seeds=None, seed=None, ablation=None, screen=None, ref=(), imagenet=None
    )
    identity, path = Identity(settings=shared.toml()), folder / "comparison.json"
    if not path.exists():
        refuse_overwriting(folder, OUTPUTS)
        write_document(path, identity)
    elif read_document(path, Identity, "comparison") != identity:
        raise InputError(f"{folder} holds a comparison of another problem, budget or population; choose another --out")


def _stored(file: Path) -> Contest | None:
    return read_document(file, Contest, "stored run (delete it to run it again)") if file.exists() else None
