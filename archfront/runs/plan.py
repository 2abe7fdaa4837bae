"""Plan a run: complete its config, find what is wrong before anything is spent, and prepare its search."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from archfront.common.errors import InputError, unknown_name
from archfront.common.executors import Executor
from archfront.common.messages import collected_notices, notice
from archfront.common.versions import library_versions
from archfront.datasets.history import NO_HISTORY
from archfront.evolution.arrays import Values
from archfront.migrations.images import CURRENT_SPLIT_RULE
from archfront.objectives.latency import latency_profile
from archfront.problem.config import RunConfig, check_search_options, choose_population
from archfront.problem.evaluator import Evaluator
from archfront.problem.feasibility import feasible_points
from archfront.problem.problem import Problem
from archfront.problem.resolve import search_problem, stored_problem
from archfront.problem.scale import Scale, fixed_scale, reference_sample, with_told_ranges
from archfront.runs.engine import Engine, InitialPopulation, own_screen
from archfront.runs.search import PreparedRun
from archfront.runs.strategy import Strategy, make_strategy, strategy_of
from archfront.runs.warm_start import EarlierTrials, read_earlier, reuse
from archfront.store.records import Plan
from archfront.store.run import StoredRun
from archfront.weights.catalogue import source_of


def prepare_run(run: StoredRun, executor: Executor) -> PreparedRun:
    """Make all that a run's search needs. A new run gets its config and its plan, which are stored."""
    run.refuse_later_settings()
    problem, evaluator, initial = (_load_plan if run.stored_plan else _make_plan)(run, executor)
    strategy = strategy_of(run, problem.space)
    engine = _engine(run.config, strategy, problem, evaluator, _with_warm_start(initial, run, problem))
    return PreparedRun(problem, evaluator, engine)


def _make_plan(run: StoredRun, executor: Executor) -> tuple[Problem, Evaluator, InitialPopulation]:
    options = run.options
    with collected_notices() as notices:
        problem = search_problem(options, run.folder, is_study=bool(run.study))
        data, evaluator = problem.context.data, Evaluator(executor, partial(reference_sample, problem))
        strategy = make_strategy(run, problem.space, is_plain=problem.is_tabular)
        winners = problem.space.default_winners if options.winners is None else options.winners

        # Timing this machine is slow, so everything that needs no latency is checked first.
        strategy.check(problem)
        is_expensive = _is_expensive(problem)
        check_search_options(options, is_expensive=is_expensive)
        if options.by and options.by not in problem.names:
            raise InputError(f"--by: {unknown_name('objective', options.by, problem.names)}")
        feasible_points(problem, evaluator, [objective.name for objective in problem.untimed_objectives], 1)
        if changes := strategy.time_options(options, problem, evaluator):
            options = options.changed(**changes)
            problem = search_problem(options, run.folder, data=data)
            evaluator = Evaluator(executor, partial(reference_sample, problem))
            strategy = make_strategy(run, problem.space, is_plain=False)
        sources = [read_earlier(name, problem) for name in options.start_from]
        if data and winners:
            # Fail now, and not after the search, if the winners cannot be measured.
            data.require_calibration()
            source_of(problem.space)(problem.space, data, options.weights).recipe(options.epochs)

        profiles = {name: latency_profile(name, problem.context) for name in filter(problem.is_latency, problem.parts)}
        problem.context = replace(problem.context, profiles=profiles)
        population = choose_population(options, is_expensive=is_expensive)
        initial = _initial_population(strategy, problem, evaluator, population)
        budget = options.budget or strategy.default_budget(options, population, initial, is_expensive=is_expensive)
        config = RunConfig.complete(
            options, problem.config, population=population, budget=budget, iterations=None, winners=winners
        )
        run.start, reused = reuse(sources, problem, evaluator, config)
        scale = _scale(problem, evaluator, sources, reused.values)

    plan = Plan(
        strategy=strategy.name,
        columns=[objective.info for objective in problem.objectives],
        scale=scale,
        profiles=profiles,
        classes=problem.space.classes,
        small_images=bool(data and data.is_small),
        has_baselines=strategy.has_baselines,
        split_rule=CURRENT_SPLIT_RULE,
        images=data.search_fingerprint if data else "",
        notices=list(dict.fromkeys(notices)),
        versions=library_versions(),
    )
    run.results.history = NO_HISTORY.after(data) if data else NO_HISTORY
    run.save_plan(config, plan, reused)
    return problem, evaluator, initial


def _load_plan(run: StoredRun, executor: Executor) -> tuple[Problem, Evaluator, InitialPopulation]:
    config, data = run.config, None
    if config.data:
        if Path(config.data).is_absolute() and not Path(config.data).exists():
            resume = run.command("resume")
            raise InputError(f"{config.data} is gone; say where the images are now: {resume} --data FOLDER")
        data = run.load_images(config.data, imagenet=config.imagenet, reading=config.reading, mirror=config.mirror)
        if not run.was_searched_on(data):
            raise InputError(f"the images in {data.name} have changed since the run began, so it cannot go on")
    problem = stored_problem(config, data, run.plan.profiles, run.folder)
    if missing := set(filter(problem.is_latency, problem.parts)) - run.plan.profiles.keys():
        raise run.store.damaged(f"it has no device profile for {min(missing)}")
    evaluator = Evaluator(executor, partial(reference_sample, problem))
    initial = _initial_population(strategy_of(run, problem.space), problem, evaluator, config.population)
    return problem, evaluator, initial


def _is_expensive(problem: Problem) -> bool:
    return any(objective.is_expensive for objective in problem.untimed_objectives)


def _initial_population(
    strategy: Strategy, problem: Problem, evaluator: Evaluator, population: int
) -> InitialPopulation:
    is_expensive = _is_expensive(problem)
    feasible = feasible_points(problem, evaluator, problem.names, population if is_expensive else 1)
    return strategy.initial_population(problem, evaluator, feasible, is_expensive=is_expensive)


def _scale(problem: Problem, evaluator: Evaluator, sources: list[EarlierTrials], reused: Values) -> Scale:
    config = problem.config
    if floating := ", ".join(name for name in config.objectives if name in config.told and name not in config.range):
        notice(f"the scale of {floating} follows what is told; to compare hypervolumes between studies, give range=")
    sampled = {name: ends for source in sources for name, ends in source.scale.items()}
    return with_told_ranges(fixed_scale(problem, evaluator, sampled), config, reused)


def _with_warm_start(initial: InitialPopulation, run: StoredRun, problem: Problem) -> InitialPopulation:
    """Make the first generation hold the trials that were reused, and the architectures that are to lead."""
    genes, size = initial
    if genes is None or not (run.start.reused or run.start.untried):
        return initial
    first = {*run.store.trials(len(run.plan.columns)).archs[: run.start.reused], *run.start.untried}
    if size:
        first.update(problem.space.texts(genes))
    if run.start.untried:
        genes = np.concatenate([problem.space.parse_all(run.start.untried), genes])
    return InitialPopulation(genes, max(len(first), run.config.population))


def _engine(
    config: RunConfig, strategy: Strategy, problem: Problem, evaluator: Evaluator, initial: InitialPopulation
) -> Engine:
    screen: str = config.screen
    if screen == "auto" and any(objective.is_expensive for objective in problem.objectives):
        shares_weights = any(objective.adapt for objective in problem.objectives)
        screen = strategy.default_surrogate(config.selector, shares_weights=shares_weights)
    elif screen == "auto":
        screen = own_screen(config.selector)
    surrogate = strategy.surrogate_inputs(problem, evaluator, screen)
    return Engine(problem.variation, problem.goal, config.population, config.make_selector, screen, surrogate, initial)
