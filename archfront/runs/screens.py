"""Which screen stands in front of a search."""

from functools import partial

import numpy as np

from archfront.evolution.arrays import Values
from archfront.evolution.loop import Screen
from archfront.evolution.screens.expected_gain import Given
from archfront.evolution.screens.gain import GainScreen
from archfront.evolution.screens.predictor import GainPredictorScreen, PredictorScreen
from archfront.evolution.screens.regressors import DEFAULT_REGRESSOR, REGRESSORS
from archfront.evolution.selectors.catalogue import SCREENED
from archfront.evolution.variation import Categorical
from archfront.network.layout import Genes
from archfront.problem.evaluator import Evaluator
from archfront.problem.problem import Problem
from archfront.problem.settings import Settings
from archfront.spaces.space import Space

# Size explains most of accuracy, so its logarithms weigh as much as many single genes.
SIZE_WEIGHT = 10


def make_screen(problem: Problem[Settings], evaluator: Evaluator) -> Screen | None:
    settings, objectives = problem.settings, problem.objectives
    expensive = [column for column, objective in enumerate(objectives) if objective.job_size]
    guide = problem.guide
    name: str = settings.screen
    if name == "auto":
        regressor = (guide and guide.regressor) or DEFAULT_REGRESSOR
        name = regressor if expensive else "gain" if settings.selector in SCREENED else "none"
    if name not in REGRESSORS:
        return GainScreen(problem.goal) if name == "gain" else None

    def cheap_values(genes: Genes) -> Values:
        return np.column_stack(
            [np.zeros(len(genes)) if each.job_size else evaluator.values(each, genes) for each in objectives]
        )

    adapts = any(objective.adapt for objective in objectives)
    if settings.screen == "auto" and settings.selector in SCREENED and not (adapts or guide):
        return GainPredictorScreen(
            problem.goal, Given(cheap_values, expensive, NetworkFeatures(problem.space).log_sizes)
        )
    features = guide.features if guide else NetworkFeatures(problem.space)
    spare = partial(settings.make_selector, is_spare=True)
    return PredictorScreen(problem.goal, cheap_values, expensive, features, REGRESSORS[name], spare, adapts)


class NetworkFeatures:
    """What a predictor learns from: a flag for each value of each gene, and the network's size."""

    def __init__(self, space: Space) -> None:
        self.flags = Categorical(space.choices).features
        self.sizes = space.summed(lambda block: (block.macs, block.params, len(block.layers)))

    def __call__(self, genes: Genes) -> Values:
        return np.hstack([self.flags(genes), SIZE_WEIGHT * self.log_sizes(genes)])

    def log_sizes(self, genes: Genes) -> Values:
        return np.log1p(self.sizes(genes))
