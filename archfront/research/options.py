"""The options of a comparison."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, FiniteFloat

from archfront.common.plugins import short_name
from archfront.problem.option_types import Commas, Numbers, Parsed, flag, read_amount
from archfront.problem.options import BudgetOptions, Duration, ProblemOptions


def _labelled(selectors: Mapping[str, Any] | list[Any]) -> Mapping[str, Any]:
    """Label selectors: a name by itself, and an object by its class or function, numbered if that label is taken."""
    if isinstance(selectors, Mapping):
        return selectors
    from archfront.evolution.selectors.catalogue import SELECTORS

    labels: dict[str, Any] = {}
    taken = {*SELECTORS, *(selector for selector in selectors if isinstance(selector, str))}
    for selector in selectors:
        label, number = selector if isinstance(selector, str) else short_name(selector), 1
        while not isinstance(selector, str) and (label in taken or label in labels):
            number += 1
            label = f"{short_name(selector)}-{number}"
        labels[label] = selector
    return labels


class ComparisonOptions(BudgetOptions, ProblemOptions):
    """Which algorithms are compared, on what, and how often."""

    problem: str | None = flag("In place of a space: dtlz1 to dtlz7, wfg1 to wfg9, or the paper's `uniform`.", "NAME")
    selectors: Parsed[
        Any | Sequence[Any] | Mapping[str, Any],
        Annotated[dict[str, Any] | None, Field(min_length=1), BeforeValidator(_labelled), Commas],
    ] = flag(
        "Ours (all by default), your module:Class, pymoo:nsga2, pymoo:moead, pymoo:sms, pymoo:rvea, "
        "optuna:tpe or optuna:gp.",
        "A,B,…",
    )
    counts: Parsed[Numbers, Annotated[tuple[Annotated[int, Field(ge=2, le=15)], ...], Commas]] = flag(
        "Numbers of objectives. A space uses the first so many of --objectives.", "N,…", default=()
    )
    seeds: int = flag("How many seeds, from --seed up; 15 by default.", "N", default=15, ge=1, le=10_000)
    ablation: bool = flag("Also run A* over α, p and both readings of its diversity term.", default=True)
    ref: Parsed[
        Numbers | Sequence[str], Annotated[tuple[Annotated[FiniteFloat, BeforeValidator(read_amount)], ...], Commas]
    ] = flag("The reference point, in the objectives' own units; 1.1 on their scale by default.", "A,B,…", default=())
    winners: int | None = flag("On images: how many of each run's networks to train; 3 by default.", "N", ge=0, le=100)
    time: Duration = flag(
        "On images: first run `search --time`, and compare the selectors inside the model that it adapts.", "25m"
    )

    def stored_values(self) -> dict[str, Any]:
        """Return the options that have a value, with only the labels of the selectors."""
        values = self.changed(selectors=None).model_dump() | {"selectors": tuple(self.selectors or ())}
        return {name: value for name, value in values.items() if value not in (None, (), {})}
