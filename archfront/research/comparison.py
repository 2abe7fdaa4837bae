"""Selectors × seeds × objective counts, on equal budgets. Each run is stored as it finishes."""

import json
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, get_args

import numpy as np

from archfront.common.errors import InputError, unknown_name
from archfront.common.executors import Executor
from archfront.common.files import digest, validated
from archfront.common.folders import refuse_overwriting, shell_path
from archfront.common.messages import log, notice, progress
from archfront.evolution.arrays import Costs
from archfront.evolution.goal import Goal
from archfront.evolution.hypervolume import hypervolume
from archfront.evolution.pareto import non_dominated
from archfront.evolution.selectors.astar import Diversity
from archfront.evolution.selectors.catalogue import SELECTORS
from archfront.migrations.comparisons import old_results, old_shared_options
from archfront.problem.options import ProblemOptions, SelectorOptions
from archfront.problem.resolve import search_problem
from archfront.research.arenas import TEST_PROBLEMS, TRUE_FRONT_POINTS, Arena, pymoo_arena, space_arena
from archfront.research.contenders import Contender, built_in, find_contender
from archfront.research.contests import (
    EFFORT,
    UNIFORM_POINTS,
    Trials,
    Yardstick,
    distances,
    search_contest,
    uniform_contest,
)
from archfront.research.options import ComparisonOptions
from archfront.store.comparison import ComparisonStore, RunResult
from archfront.store.database import sole_writer

UNIFORM = "uniform"
OUTPUTS = ("runs.csv", "summary.csv", "pairs.csv", "trials.csv", "summary.tex", "pairs.tex", "report.html", "figures")
FEWEST_GENERATIONS, GENERATIONS, POPULATION = 15, 30, 40
ALPHAS, NORMS = (-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 2.0), (1.0, 2.0, np.inf)
SMS_IS_SLOW_FROM = 6
MAY_CHANGE = {"selectors", "counts", "seeds", "seed", "ablation", "screen", "ref", "imagenet"}
"""The options in which a later command may differ, and still keep the runs in its folder."""


class Entry(NamedTuple):
    objectives: int
    contender: Contender
    seed: int


@dataclass
class Comparison:
    settings: ComparisonOptions
    contenders: list[Contender]
    arenas: dict[int, Arena]
    outcomes: dict[Entry, RunResult] = field(default_factory=dict)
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
        by_alpha = [SelectorOptions(selector="astar", alpha=alpha, diversity=reading) for reading, alpha in readings]
        by_norm = [SelectorOptions(selector="astar", p=p) for p in NORMS]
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

    def trials(self, entry: Entry) -> Trials | None:
        """Load a finished run's trials, if they were kept."""
        file = self.outcomes[entry].trials_file
        return Trials.load(self.folder / file) if file else None

    def population(self, objectives: int) -> int:
        """The paper keeps 20 at four objectives and 25 above."""
        return self.settings.population or (POPULATION if self.problem != UNIFORM else 20 if objectives <= 4 else 25)

    def series(self, objectives: int, contender: Contender, figure: str) -> list[float]:
        """A figure for each seed."""
        values = (self.outcomes[Entry(objectives, contender, seed)].figures.get(figure) for seed in self.seeds)
        return [np.nan if value is None else value for value in values]


def run_comparison(comparison: Comparison, folder: Path, executor: Executor) -> None:
    """Make every run that the folder's store lacks, and fill in `comparison.outcomes`."""
    comparison.folder, counts = folder, comparison.settings.counts
    contenders = [*comparison.contenders, *comparison.ablated]
    entries = [
        Entry(count, contender, seed) for seed, count, contender in product(comparison.seeds, counts, contenders)
    ]
    with sole_writer(folder):
        if not ((folder / ComparisonStore.file_name).exists() or old_shared_options(folder)):
            refuse_overwriting(folder, OUTPUTS)
        shared = {name: value for name, value in comparison.settings.stored_values().items() if name not in MAY_CHANGE}
        store = ComparisonStore.open_or_create(folder, shared)
        keys, outcomes = _stored_outcomes(comparison, store, entries)
        left = [entry for entry in entries if entry not in outcomes]
        if outcomes:
            log.info("%d of the %d runs are already finished.", len(outcomes), len(entries))
        try:
            with progress("Comparing", len(entries), len(outcomes)) as advance:
                for entry, (outcome, trials) in zip(left, executor(partial(_contest, comparison), left), strict=True):
                    outcome.trials_file = f"trials/{keys[entry]}.npz"
                    trials.save(folder / outcome.trials_file)
                    store.write({keys[entry]: outcome.model_dump_json()})
                    outcomes[entry] = outcome
                    advance(1)
        except KeyboardInterrupt:
            out = shell_path(folder)
            log.info("Stopped. Finished runs are kept; the same command with --out %s goes on from them.", out)
            raise
    comparison.outcomes = {entry: outcomes[entry] for entry in entries}
    for count in counts:
        _measure_together(comparison, count)


def _stored_outcomes(
    comparison: Comparison, store: ComparisonStore, entries: list[Entry]
) -> tuple[dict[Entry, str], dict[Entry, RunResult]]:
    """Return each run's key in the store, and the stored results that can serve this command.

    A changed table or profile changes the keys, so that the runs of the old one are never taken for the new.
    """
    tables = next((arena.tables for arena in comparison.arenas.values()), None)
    tables_digest = digest(json.dumps(tables))
    described = {entry: _description(comparison, entry) for entry in entries}
    keys = {entry: digest(json.dumps([run, tables_digest], sort_keys=True)) for entry, run in described.items()}
    old = old_results(comparison.folder, {keys[entry]: run for entry, run in described.items()}, tables)
    stored = {key: validated(RunResult, result, "a stored run is damaged: ") for key, result in old.items()}
    stored |= store.results()

    def serves(outcome: RunResult) -> bool:
        # Without its trials, a run cannot be measured against --ref.
        return (
            (comparison.folder / outcome.trials_file).exists() if outcome.trials_file else not comparison.settings.ref
        )

    return keys, {entry: stored[key] for entry, key in keys.items() if key in stored and serves(stored[key])}


def _description(comparison: Comparison, entry: Entry) -> dict[str, Any]:
    """Return all that decides a run, beside the options that the folder's runs share."""
    count, contender, seed = entry
    arena = comparison.arenas.get(count)
    return contender.options.model_dump() | {
        "objectives": count,
        "seed": seed,
        "screen": contender.screen,
        "code": contender.fingerprint,
        "scale": np.array(arena.scale, dtype=float).tolist() if arena else None,
    }


def _measure_together(comparison: Comparison, count: int) -> None:
    """The figures that depend on --ref or on the other runs, and so are not stored."""
    outcomes = {entry: outcome for entry, outcome in comparison.outcomes.items() if entry.objectives == count}
    arena, yardstick = comparison.arenas.get(count), comparison.yardstick(count)
    if comparison.settings.ref:
        for entry, outcome in outcomes.items():
            if trials := comparison.trials(entry):
                yardstick.measure(outcome, trials, comparison.population(count))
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
    if arena.true_front is None and all(outcomes[entry].trials_file for entry in compared):
        fronts = {entry: _front(arena, trials) for entry in compared if (trials := comparison.trials(entry))}
        pooled = np.unique(np.concatenate(list(fronts.values())), axis=0)
        pooled = np.random.default_rng(0).permutation(pooled[non_dominated(pooled)])[:TRUE_FRONT_POINTS]
        for entry, front in fronts.items():
            outcomes[entry].figures |= distances(front, pooled)
        comparison.is_front_pooled = True


def _front(arena: Arena, trials: Trials) -> Costs:
    found = arena.scaled(arena.goal.batch(trials.genes, trials.values))
    return found[non_dominated(found)]


def _contest(comparison: Comparison, entry: Entry) -> tuple[RunResult, Trials]:
    population = comparison.population(entry.objectives)
    if comparison.problem == UNIFORM:
        return uniform_contest(entry.objectives, entry.contender, population, entry.seed)
    assert comparison.settings.budget
    return search_contest(
        comparison.arenas[entry.objectives], entry.contender, population, comparison.settings.budget, entry.seed
    )


def prepare_comparison(settings: ComparisonOptions) -> Comparison:
    """Find the contenders, fill in the defaults, and make the problem for each number of objectives."""
    selectors = settings.selectors or {name: name for name in SELECTORS}
    contenders = [find_contender(label, code, settings.screen) for label, code in selectors.items()]
    comparison = _posed(settings.changed(selectors=selectors), contenders)
    settings, most = comparison.settings, max(comparison.settings.counts)
    if settings.ref and len(settings.ref) not in (1, most, len(settings.objectives or ())):
        names = ", ".join(comparison.names(most))
        raise InputError(f"--ref needs one number for all objectives, or {most}: one for each of {names}")
    outside = [contender for contender in comparison.contenders if contender.library]
    if settings.problem == UNIFORM and (outside or settings.screen not in ("auto", "none")):
        unfit = outside[0].name if outside else f"--screen {settings.screen}"
        raise InputError(f"--problem uniform is one pick and no search, so {unfit} has no part in it")
    if outside and settings.screen not in ("auto", "none"):
        notice(f"--screen does not reach into whole algorithms: {', '.join(each.name for each in outside)}")
    if most >= SMS_IS_SLOW_FROM and "pymoo:sms" in selectors:
        notice(f"pymoo:sms takes exact hypervolumes, which are very slow from {SMS_IS_SLOW_FROM} objectives up")
    return comparison


def _posed(settings: ComparisonOptions, contenders: list[Contender]) -> Comparison:
    settings = settings.with_absolute_paths().changed(counts=tuple(sorted(set(settings.counts))))
    if settings.population == 1:
        raise InputError("--population is 1, and selectors are compared on 2 or more")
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
    problem = search_problem(ProblemOptions.taken_from(settings))
    settings = settings.changed(**dict(problem.config))
    names = settings.objectives or ()
    if max(counts := settings.counts or (len(names),)) > len(names):
        raise InputError(f"--counts takes the first {max(counts)} of --objectives, and there are {len(names)}")
    arenas = {}
    for count in counts:
        fewer = settings.changed(objectives=names[:count], maximize=_among(settings, names[count:]))
        arenas[count] = space_arena(ProblemOptions.taken_from(fewer), problem.context.data)
    return Comparison(settings.changed(counts=counts), contenders, arenas)


def _among(settings: ComparisonOptions, unused: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in settings.maximize if name not in unused or name in settings.max | settings.min)
