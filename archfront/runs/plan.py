"""Settle everything that a search needs, and find what is wrong, before anything is spent."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from archfront.common.errors import InputError, unknown_name
from archfront.common.executors import Executor
from archfront.common.messages import collected_notices, notice
from archfront.common.versions import library_versions
from archfront.datasets.history import NO_HISTORY
from archfront.datasets.images import SPLIT_RULE
from archfront.evolution.arrays import Values
from archfront.evolution.selectors.catalogue import SCREENED
from archfront.network.layout import Genes
from archfront.objectives.latency import profile_of
from archfront.problem.evaluator import Evaluator
from archfront.problem.feasibility import feasible_points
from archfront.problem.from_settings import search_problem
from archfront.problem.problem import Problem
from archfront.problem.scale import Scale, fixed_scale, reference_sample, with_told_ranges
from archfront.problem.settings import MAX_BUDGET, Settings
from archfront.runs.start import Earlier, read_earlier, reuse
from archfront.store.records import Plan
from archfront.store.run import StoredRun
from archfront.weights.catalogue import source_of

BUDGET, POPULATION = 10_000, 100
EXPENSIVE_ITERATIONS, EXPENSIVE_POPULATION = 5, 16
SMALL_POPULATION, FEWEST_GENERATIONS = 20, 15
GUIDED_ITERATIONS = 2


class Prepared(NamedTuple):
    problem: Problem[Settings]
    evaluator: Evaluator
    starts: Genes
    opening: int | None = None
    """The size of the first generation, where it is not the population's."""


def plan_run(run: StoredRun, executor: Executor) -> Prepared:
    """Store the run's plan, unless it has one."""
    plan = run.stored_plan
    with collected_notices() as notices:
        asked = run.settings.changed(told=()) if run.handouts and not plan else run.settings
        stored = (plan.profiles, plan.split_rule, run.results.history or NO_HISTORY) if plan else ()
        if plan and asked.data and Path(asked.data).is_absolute() and not Path(asked.data).exists():
            raise InputError(
                f"{asked.data} is gone; say where the images are now: {run.command('resume')} --data FOLDER"
            )
        problem = search_problem(asked, run.folder, *stored)
        if plan and (data := problem.context.data) and not run.was_searched_on(data):
            raise InputError(f"the images in {data.name} have changed since the run began, so it cannot go on")
        if problem.guide and not problem.context.data:
            raise InputError(f"--space {problem.space.name} is searched for your own images: give --data")
        evaluator = Evaluator(executor, partial(reference_sample, problem))
        if problem.settings.by and problem.settings.by not in problem.names:
            raise InputError(f"--by: {unknown_name('objective', problem.settings.by, problem.names)}")
        untimed = [name for name in problem.names if not any(map(problem.is_latency, name.split("+")))]
        is_expensive = any(objective.job_size for objective in list(map(problem.objective, untimed)))
        settings = _sized(problem.settings, is_expensive=is_expensive, is_open=bool(problem.guide or run.handouts))
        problem.settings = settings
        if run.handouts and any(problem.objective(name).adapt for name in untimed):
            raise InputError("top1 changes as the supernet trains, so a study cannot compute it; use `search`")
        feasible_points(problem, evaluator, untimed, 1)
        sources = [] if plan else [read_earlier(name, problem) for name in settings.start_from or ()]
        if (data := problem.context.data) and settings.winners and not plan:
            # Fail now, and not after the search, if the winners cannot be measured.
            _ = data.calibration
            source_of(problem.space)(problem.space, data, settings.weights).recipe(settings.epochs)

        profiles = {name: profile_of(name, problem.context) for name in filter(problem.is_latency, problem.parts)}
        problem.context = replace(problem.context, profiles=profiles)
        feasible = feasible_points(problem, evaluator, problem.names, (settings.population or 1) if is_expensive else 1)
        starts = feasible if is_expensive and len(feasible) else np.concatenate([problem.extremes, feasible])
        opening = None
        if problem.guide:
            starts = np.concatenate([_opening(problem, problem.guide, evaluator), feasible])
            opening = len(np.unique(starts, axis=0))
            if not settings.budget and not run.handouts:
                budget = opening + (settings.population or 1) * (settings.iterations or GUIDED_ITERATIONS)
                problem.settings = settings = settings.changed(budget=min(budget, MAX_BUDGET), iterations=None)
        if not plan:
            run.start, reused = reuse(sources, problem, evaluator)
            scale = _scale(problem, evaluator, sources, reused.values)
            plan = Plan(
                columns=[objective.about for objective in problem.objectives],
                scale=scale,
                profiles=profiles,
                classes=problem.space.classes,
                small_images=bool(data and data.is_small),
                notices=list(dict.fromkeys(notices)),
                versions=library_versions(),
                is_of_cuts=bool(problem.guide),
                split_rule=SPLIT_RULE,
                images=data.search_fingerprint if data else "",
            )
            run.results.history = NO_HISTORY.after(data) if data else NO_HISTORY
            documents = {"settings": settings.toml(), "plan": plan.model_dump_json()}
            documents["results"] = run.results.model_dump_json()
            run.store.write(documents | ({"start": run.start.model_dump_json()} if sources else {}), reused)
            run.settings, run.stored_plan = settings, plan
    return _after_start(Prepared(problem, evaluator, starts, opening), run)


def _scale(problem: Problem[Settings], evaluator: Evaluator, sources: list[Earlier], reused: Values) -> Scale:
    settings, sampled = problem.settings, {name: ends for source in sources for name, ends in source.scale.items()}
    told = [name for name in settings.objectives or () if name in (settings.told or ())]
    if floating := ", ".join(name for name in told if name not in settings.range):
        notice(f"the scale of {floating} follows what is told; to compare hypervolumes between studies, give range=")
    return with_told_ranges(fixed_scale(problem, evaluator, sampled), settings, reused)


def _after_start(prepared: Prepared, run: StoredRun) -> Prepared:
    """The first generation holds what was reused, what is to lead, and a guide's own opening."""
    if not (run.start.reused or run.start.untried):
        return prepared
    space, starts = prepared.problem.space, prepared.starts
    first = {*run.store.trials(len(run.plan.columns)).archs[: run.start.reused], *run.start.untried}
    first |= {*space.texts(starts)} if prepared.opening else set()
    if run.start.untried:
        starts = np.concatenate([space.parse_all(run.start.untried), starts])
    return prepared._replace(starts=starts, opening=max(len(first), run.settings.population or 1))


def _opening(problem: Problem[Settings], guide: Any, evaluator: Evaluator) -> Genes:
    """The whole models are evaluated whatever they cost, and the other networks if they meet the cheap limits."""
    is_within = np.ones(len(guide.opening), dtype=bool)
    for objective in problem.objectives:
        low, high = problem.settings.min.get(objective.name, -np.inf), problem.settings.max.get(objective.name, np.inf)
        if not objective.job_size and (low, high) != (-np.inf, np.inf):
            values = evaluator.values(objective, guide.opening)
            is_within &= (low <= values) & (values <= high)
    return np.concatenate([guide.whole_models, guide.opening[is_within]])


def _sized(settings: Settings, *, is_expensive: bool, is_open: bool) -> Settings:
    """A study needs no budget, and a guided search's includes a first generation of its own size: both `is_open`."""
    if settings.budget and settings.iterations:
        raise InputError("give --budget or --iterations, not both: the budget is iterations × population")
    population = settings.population or (EXPENSIVE_POPULATION if is_expensive else POPULATION)
    if settings.budget and not (settings.population or is_expensive) and settings.selector in SCREENED:
        # The default's forecast gains most from many small generations.
        population = min(POPULATION, max(SMALL_POPULATION, settings.budget // FEWEST_GENERATIONS))
    if is_open and not settings.budget:
        return settings.changed(population=population)
    budget = settings.budget or population * (settings.iterations or 0)
    if not budget:
        budget = population * EXPENSIVE_ITERATIONS if is_expensive else BUDGET
        if is_expensive:
            notice(f"an objective is expensive, so --budget defaults to {budget}, in generations of {population}")
    if budget > MAX_BUDGET:
        raise InputError(f"the budget is {budget}, and the limit is {MAX_BUDGET}")
    if settings.screen in ("gp", "ridge", "rbf") and not is_expensive:
        raise InputError(f"--screen {settings.screen} predicts expensive objectives, and this search has none")
    return settings.changed(population=population, budget=budget, iterations=None)
