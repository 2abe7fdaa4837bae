"""Assemble the search loop from a problem, a selector and a pre-selection. `search`, `Study` and `compare` share it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from archfront.evolution.arrays import Genes, Values
from archfront.evolution.goal import Goal
from archfront.evolution.loop import Preselector, Search
from archfront.evolution.preselection.by_hypervolume import HypervolumePreselector
from archfront.evolution.preselection.by_predictor import EhviPreselector, PredictorPreselector
from archfront.evolution.preselection.ehvi import CheapColumns
from archfront.evolution.preselection.regressors import REGRESSORS
from archfront.evolution.selectors.catalogue import PRESELECTING, Selector
from archfront.evolution.variation import Variation

EXPECTED_IMPROVEMENT = "ehvi"
"""The pre-selection that `--screen auto` gives the default selector on expensive objectives. It has no flag."""


class InitialPopulation(NamedTuple):
    """The points that lead the first generation. Random ones fill it up."""

    genes: Genes | None = None
    size: int | None = None
    """The size of the first generation, where it is not the population's."""


class SurrogateInputs(NamedTuple):
    """What a surrogate model needs to predict a problem's expensive columns."""

    predicted: Sequence[int]
    """The columns to predict."""
    known_values: Callable[[Genes], Values]
    """Gives the true values of the other columns."""
    features: Callable[[Genes], Values]
    forgets: bool = False
    """Whether only the last generation's values still hold, as when shared weights are trained."""


@dataclass(frozen=True)
class Engine:
    """A search algorithm on a problem. With a seed, it determines every proposal."""

    variation: Variation
    goal: Goal
    population: int
    make_selector: Callable[..., Selector]
    """Takes a seed, and `is_inner=True` for a selector that serves an inner search."""
    screen: str
    """`none`, `gain`, a regressor's name, or `EXPECTED_IMPROVEMENT`."""
    surrogate: SurrogateInputs | None = None
    initial: InitialPopulation = InitialPopulation()  # noqa: RUF009

    def new_search(self, seed: int) -> Search:
        """Return a search that has evaluated nothing yet."""
        screen, (genes, size) = self._new_screen(), self.initial
        return Search(self.variation, self.make_selector(seed), self.population, seed, genes, screen, size)

    def _new_screen(self) -> Preselector | None:
        if self.screen == "none":
            return None
        if self.screen == "gain":
            return HypervolumePreselector(self.goal)
        assert self.surrogate
        predicted, known_values, features, forgets = self.surrogate
        if self.screen == EXPECTED_IMPROVEMENT:
            return EhviPreselector(self.goal, CheapColumns(known_values, predicted, features))

        def inner_selector(seed: int) -> Selector:
            return self.make_selector(seed, is_inner=True)

        regressor = REGRESSORS[self.screen]
        return PredictorPreselector(self.goal, known_values, predicted, features, regressor, inner_selector, forgets)


def own_screen(selector: str) -> str:
    """Return the pre-selection that a selector comes with, where nothing is predicted."""
    return "gain" if selector in PRESELECTING else "none"
