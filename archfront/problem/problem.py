"""A space with its objectives and constraints."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic

import numpy as np

from archfront.common.messages import log
from archfront.evolution.goal import Goal
from archfront.evolution.listed import Listed
from archfront.evolution.variation import Categorical, Variation
from archfront.network.layout import Genes
from archfront.objectives.catalogue import make_objective
from archfront.objectives.columns import TableColumns
from archfront.objectives.objective import About, Context, Objective
from archfront.problem.settings import AnySettings, Limits
from archfront.problem.told import told_objective
from archfront.spaces.space import Space


@dataclass
class Problem(Generic[AnySettings]):
    settings: AnySettings
    """With every choice made."""
    context: Context
    columns: TableColumns
    _made: dict[str, Objective] = field(default_factory=dict)

    @property
    def space(self) -> Space:
        return self.context.space

    @property
    def names(self) -> list[str]:
        return self.settings.column_names

    @property
    def parts(self) -> list[str]:
        """The names, with each rank sum taken apart."""
        return [
            part.strip() for name in self.names for part in ([name] if self.columns.find(name) else name.split("+"))
        ]

    def objective(self, name: str) -> Objective:
        if name not in self._made:
            is_told = name in (self.settings.told or ())
            self._made[name] = (
                told_objective(name, self.context) if is_told else make_objective(name, self.context, self.columns)
            )
        return self._made[name]

    def is_latency(self, name: str) -> bool:
        return (name == "latency" or name in self.context.profiles) and not self.columns.find(name)

    @cached_property
    def objectives(self) -> list[Objective]:
        # Latency comes last, so that a mistake elsewhere is found before the machine is timed.
        for name in sorted(self.names, key=self.is_latency):
            self.objective(name)
        return [self.objective(name) for name in self.names]

    @cached_property
    def goal(self) -> Goal:
        return goal_of(
            [objective.about for objective in self.objectives], self.settings.objectives or (), self.settings
        )

    @cached_property
    def variation(self) -> Variation:
        free = Categorical(self.space.choices, self.space.canonical)
        if listed := [name for name in self.parts if self.columns.find(name)]:
            return Listed(self.columns.complete_rows(listed), free)
        if self.settings.table:
            log.warning("no objective is a column of a --table; the columns are %s", ", ".join(self.columns.names))
        return free

    @cached_property
    def guide(self) -> Any:
        """The space's, unless the search keeps to a table's rows."""
        return None if isinstance(self.variation, Listed) else getattr(self.space, "search_guide", lambda: None)()

    @cached_property
    def extremes(self) -> Genes:
        """The space's smallest and largest architectures, unless the search keeps to a table's rows."""
        return self.variation.rows[:0] if isinstance(self.variation, Listed) else self.space.extremes()


def goal_of(columns: Sequence[About], searched: Sequence[str], limits: Limits) -> Goal:
    return Goal(
        signs=[about.sign for about in columns if about.name in searched],
        lowest=[limits.min.get(about.name, -np.inf) for about in columns],
        highest=[limits.max.get(about.name, np.inf) for about in columns],
    )
