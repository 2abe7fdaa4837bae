"""A space with its objectives and constraints."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from archfront.common.messages import log
from archfront.evolution.goal import Goal
from archfront.evolution.tabular import TabularVariation
from archfront.evolution.variation import CategoricalVariation, Variation
from archfront.network.layout import Genes
from archfront.objectives.catalogue import make_objective
from archfront.objectives.columns import TableColumns
from archfront.objectives.objective import Context, Objective, ObjectiveInfo
from archfront.problem.config import ProblemConfig
from archfront.problem.options import Limits
from archfront.problem.told import told_objective
from archfront.spaces.space import Space


@dataclass
class Problem:
    """What a search optimises. Each objective is made when it is first needed, since that may time the machine."""

    config: ProblemConfig
    context: Context
    columns: TableColumns
    _objectives: dict[str, Objective] = field(default_factory=dict)

    @property
    def space(self) -> Space:
        return self.context.space

    @property
    def names(self) -> list[str]:
        """The names of the objectives, and then of whatever else is constrained."""
        return self.config.column_names

    @property
    def parts(self) -> list[str]:
        """The names, with each rank sum split into its parts."""
        return split_rank_sums(self.names, self.columns)

    def objective(self, name: str) -> Objective:
        """Return the objective with this name, building it the first time."""
        if name in self._objectives:
            return self._objectives[name]
        if name in self.config.told:
            objective = told_objective(name, self.context)
        else:
            objective = make_objective(name, self.context, self.columns)
        return self._objectives.setdefault(name, objective)

    @property
    def untimed_objectives(self) -> list[Objective]:
        """The objectives and constrained columns that need no device profile."""
        return [self.objective(name) for name in self.names if not any(map(self.is_latency, name.split("+")))]

    def is_latency(self, name: str) -> bool:
        """Tell whether a device profile predicts this column."""
        return (name == "latency" or name in self.context.profiles) and not self.columns.find(name)

    @cached_property
    def objectives(self) -> list[Objective]:
        """An objective for each of `names`."""
        # Latency comes last, so that a mistake elsewhere is found before the machine is timed.
        for name in sorted(self.names, key=self.is_latency):
            self.objective(name)
        return [self.objective(name) for name in self.names]

    @cached_property
    def goal(self) -> Goal:
        """The direction of each objective, and the constraints."""
        return goal_of([objective.info for objective in self.objectives], self.config.objectives, self.config)

    @cached_property
    def variation(self) -> Variation:
        """The sampling, crossover and mutation operators. They keep to a table's rows if an objective is its column."""
        free = CategoricalVariation(self.space.choices, self.space.canonical)
        if listed := [name for name in self.parts if self.columns.find(name)]:
            return TabularVariation(self.columns.complete_rows(listed), free)
        if self.config.table:
            log.warning("no objective is a column of a --table; the columns are %s", ", ".join(self.columns.names))
        return free

    @property
    def is_tabular(self) -> bool:
        """Whether the search keeps to a table's rows."""
        return isinstance(self.variation, TabularVariation)

    @cached_property
    def extremes(self) -> Genes:
        """The space's smallest and largest architectures; none if the search keeps to a table's rows."""
        return self.variation.rows[:0] if isinstance(self.variation, TabularVariation) else self.space.extremes()

    def contains(self, genes: Genes) -> np.ndarray:
        """Tell for each architecture whether it has one of the search's sizes, and is in its tables if it has any."""
        if isinstance(self.variation, TabularVariation):
            return np.array([row.tobytes() in self.variation.keys for row in genes], dtype=bool)
        proposable, choices = genes.copy(), self.space.choices
        for gene in self.space.shape_genes:
            proposable[~np.isin(genes[:, gene], choices[gene]), gene] = choices[gene][0]
        # A gene that follows from the others has values beyond its choices, and gets them back here.
        return (self.space.canonical(proposable) == genes).all(axis=1)


def split_rank_sums(names: Iterable[str], columns: TableColumns) -> list[str]:
    """Replace each name like `a+b` with its parts, unless a table has a column of that name."""
    return [part.strip() for name in names for part in ([name] if columns.find(name) else name.split("+"))]


def goal_of(columns: Sequence[ObjectiveInfo], searched: Sequence[str], limits: Limits) -> Goal:
    """Return the directions of the `searched` columns, and the limits on all of them."""
    return Goal([info.sign for info in columns if info.name in searched], *bounds(columns, limits))


def bounds(columns: Sequence[ObjectiveInfo], limits: Limits) -> tuple[list[float], list[float]]:
    """Return the lower and the upper limit of each column."""
    return (
        [limits.min.get(info.name, -np.inf) for info in columns],
        [limits.max.get(info.name, np.inf) for info in columns],
    )
