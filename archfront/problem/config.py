"""Options with every default filled in. Nothing downstream of these chooses a default of its own."""

from typing import Any, NamedTuple, Self

from archfront.common.errors import InputError
from archfront.common.files import validated
from archfront.common.messages import notice
from archfront.common.precision import Precision
from archfront.evolution.preselection.regressors import REGRESSORS
from archfront.evolution.selectors.catalogue import PRESELECTING
from archfront.problem.option_types import AnySpace, ObjectiveNames, Parsed
from archfront.problem.options import MAX_BUDGET, ProblemOptions, RunOptions


class SearchSize(NamedTuple):
    """The default size of a search."""

    population: int
    budget: int


CHEAP, EXPENSIVE = SearchSize(100, 10_000), SearchSize(16, 80)
SMALLEST_POPULATION, FEWEST_GENERATIONS = 20, 15


class ProblemConfig(ProblemOptions):
    """Complete options of a space with its objectives and constraints. `resolve.py` makes them."""

    space: Parsed[AnySpace, str]
    objectives: ObjectiveNames
    precision: Precision
    runtime: str

    @classmethod
    def complete(cls, *options: ProblemOptions, **chosen: Any) -> Self:
        """Make a config of `options`, of which the later override, and of the values that were chosen for the rest."""
        values = {name: value for part in options for name, value in part.stored_values().items()}
        return validated(cls, {name: value for name, value in (values | chosen).items() if name in cls.model_fields})


class RunConfig(ProblemConfig, RunOptions):
    """The complete, frozen options of a run, as its store and its settings.toml hold them.

    An option that is still None does not apply, as `budget` in a study without one, or follows a rule that the run's
    data decides, as `epochs` and `mirror` do.
    """

    population: int
    winners: int


def choose_population(options: RunOptions, *, is_expensive: bool) -> int:
    """Return `--population`, or its default."""
    if options.population:
        return options.population
    if is_expensive:
        return EXPENSIVE.population
    if options.budget and options.selector in PRESELECTING:
        # Pre-selection gains most from many small generations.
        return min(CHEAP.population, max(SMALLEST_POPULATION, options.budget // FEWEST_GENERATIONS))
    return CHEAP.population


def default_budget(options: RunOptions, population: int, *, is_expensive: bool) -> int:
    """Return the budget of a plain search that was given no `--budget`."""
    if options.iterations:
        budget = population * options.iterations
    elif is_expensive:
        budget = population * EXPENSIVE.budget // EXPENSIVE.population
        notice(f"an objective is expensive, so --budget defaults to {budget}, in generations of {population}")
    else:
        budget = CHEAP.budget
    if budget > MAX_BUDGET:
        raise InputError(f"the budget is {budget}, and the limit is {MAX_BUDGET}")
    return budget


def check_search_options(options: RunOptions, *, is_expensive: bool) -> None:
    """Raise InputError for options of a search that contradict each other."""
    if options.budget and options.iterations:
        raise InputError("give --budget or --iterations, not both: the budget is iterations × population")
    if options.screen in REGRESSORS and not is_expensive:
        raise InputError(f"--screen {options.screen} predicts expensive objectives, and this search has none")
