"""Check a comparison's options, fill in their defaults, and make its algorithms and problems."""

from collections.abc import Sequence

from archfront.common.errors import InputError, unknown_name
from archfront.common.messages import notice
from archfront.evolution.selectors.catalogue import SELECTORS
from archfront.problem.evaluator import Attempts
from archfront.problem.options import ProblemOptions, RunOptions
from archfront.problem.problem import Problem
from archfront.problem.resolve import search_problem
from archfront.research.algorithms import Algorithm, find_algorithm
from archfront.research.comparison import POPULATION, UNIFORM, Comparison
from archfront.research.options import ComparisonOptions
from archfront.research.problems import (
    TEST_PROBLEMS,
    BenchmarkProblem,
    accuracy_column,
    pymoo_problem,
    space_problem,
)
from archfront.research.single_run import (
    UNIFORM_POINTS,
)

FEWEST_GENERATIONS, GENERATIONS, WINNERS = 15, 30, 3
SMS_IS_SLOW_FROM = 6
SPACE_OPTIONS = ("space", "objectives", "table", "max", "min", "time", "winners")


def prepare_comparison(options: ComparisonOptions) -> Comparison:
    """Find the algorithms, fill in the defaults, and make the problem for each number of objectives."""
    selectors = options.selectors or {name: name for name in SELECTORS}
    algorithms = [find_algorithm(label, code) for label, code in selectors.items()]
    comparison = _with_problems(options.changed(selectors=selectors), algorithms)
    options, most = comparison.options, max(comparison.options.counts)
    if options.ref and len(options.ref) not in (1, most, len(options.objectives or ())):
        names = ", ".join(comparison.names(most))
        raise InputError(f"--ref needs one number for all objectives, or {most}: one for each of {names}")
    external = [algorithm for algorithm in algorithms if algorithm.library]
    if options.problem == UNIFORM and (external or options.screen not in ("auto", "none")):
        unfit = external[0].name if external else f"--screen {options.screen}"
        raise InputError(f"--problem uniform is one selection and no search, so {unfit} cannot be used")
    if external and options.screen not in ("auto", "none"):
        notice(
            f"--screen does not apply to the algorithms of other libraries: {', '.join(each.name for each in external)}"
        )
    if most >= SMS_IS_SLOW_FROM and "pymoo:sms" in selectors:
        notice(f"pymoo:sms takes exact hypervolumes, which are very slow from {SMS_IS_SLOW_FROM} objectives up")
    return comparison


def _with_problems(options: ComparisonOptions, algorithms: list[Algorithm]) -> Comparison:
    """Check the options, fill in population and budget, and return the comparison with its problems."""
    options = options.with_absolute_paths().changed(counts=tuple(sorted(set(options.counts))))
    if options.population == 1:
        raise InputError("--population is 1, and selectors are compared on 2 or more")
    if options.problem not in (None, UNIFORM, *TEST_PROBLEMS):
        raise unknown_name("problem", options.problem, [UNIFORM, *TEST_PROBLEMS])
    if options.problem:
        if unused := [name for name in SPACE_OPTIONS if getattr(options, name)]:
            raise InputError(f"--problem {options.problem} has objectives of its own, so --{unused[0]} has no use")
        options = options.changed(counts=options.counts or (4, 5, 6))
    if options.problem == UNIFORM:
        if options.budget or (options.population or 0) >= UNIFORM_POINTS:
            raise InputError(
                f"--problem uniform makes one selection of --population from {UNIFORM_POINTS} points, and has no budget"
            )
        return Comparison(options, algorithms, {})

    population = options.population or (
        min(POPULATION, max(2, options.budget // FEWEST_GENERATIONS)) if options.budget else POPULATION
    )
    options = options.changed(population=population, budget=options.budget or GENERATIONS * population)
    if (options.budget or 0) < (fewest := FEWEST_GENERATIONS * population):
        raise InputError(
            f"selectors differ only over {FEWEST_GENERATIONS} generations or more: "
            f"raise --budget to {fewest}, or lower --population"
        )
    if options.problem:
        problems = {count: pymoo_problem(options.problem, count) for count in options.counts}
        return Comparison(options, algorithms, problems)
    given = ProblemOptions.taken_from(options)
    widest = search_problem(given)
    options = options.changed(**dict(widest.config))
    names = options.objectives or ()
    if max(counts := options.counts or (len(names),)) > len(names):
        raise InputError(f"--counts takes the first {max(counts)} of --objectives, and there are {len(names)}")
    options, accuracy = options.changed(counts=counts), accuracy_column(widest)
    if accuracy is not None and accuracy < min(counts):
        options = options.changed(winners=WINNERS if options.winners is None else options.winners)
    elif options.time or options.winners:
        raise InputError(
            f"{'--time' if options.time else '--winners'} needs --data, and top1 in every run's objectives"
        )
    if options.time:
        return Comparison(options, algorithms, {}, RunOptions.taken_from(given).changed(time=options.time))
    return Comparison(options, algorithms, space_problems(widest, counts))


def space_problems(widest: Problem, counts: Sequence[int]) -> dict[int, BenchmarkProblem]:
    """Return a problem of the first so many objectives for each count. They share their images and evaluations."""
    config, attempts, problems = widest.config, Attempts(), {}
    for count in counts:
        # An unused objective keeps its direction only if a constraint still reads it.
        unused = set(config.objectives[count:]).difference(config.max, config.min)
        maximized = tuple(name for name in config.maximize if name not in unused)
        fewer = ProblemOptions.taken_from(config).changed(objectives=config.objectives[:count], maximize=maximized)
        problems[count] = space_problem(fewer, widest.context, attempts)
    return problems
