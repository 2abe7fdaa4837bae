"""Test every pair of algorithms on hypervolume, with Holm's correction at each number of objectives."""

from dataclasses import dataclass
from itertools import combinations, product
from math import floor, log2
from typing import NamedTuple

import numpy as np

from archfront.research.comparison import Comparison, RunId
from archfront.research.statistics import correlated_columns, holm, wilcoxon_p_value

SIGNIFICANT = 0.05
ALIKE = 0.9
"""Objectives with this rank correlation hardly conflict, and count as one."""
CORRELATED_RUNS, CORRELATED_TRIALS = 20, 5000


class Pair(NamedTuple):
    """The Wilcoxon signed-rank test between two algorithms, paired by seed."""

    first: str
    second: str
    difference: float
    """The median over seeds of the first's hypervolume less the second's."""
    wins: int
    losses: int
    p: float
    p_holm: float
    winner: str
    """Empty unless the difference is significant."""


@dataclass(frozen=True)
class Verdict:
    """The ranking and the pairwise tests at one number of objectives. `str` gives them as a sentence."""

    objectives: int
    seeds: int
    ranking: list[str]
    """By median hypervolume, the best first."""
    pairs: list[Pair]
    judged_set: str
    alike: list[list[str]]
    """The groups of objectives that rank the trials almost the same."""

    def between(self, one: str, other: str) -> Pair:
        """Return the test between two algorithms, in either order."""
        return next(pair for pair in self.pairs if {pair.first, pair.second} == {one, other})

    @property
    def seeds_needed(self) -> int:
        """The fewest seeds with which a difference can be significant: winning all n gives a p of 2 / 2ⁿ."""
        return floor(log2(2 * max(1, len(self.pairs)) / SIGNIFICANT)) + 1

    @property
    def has_enough_seeds(self) -> bool:
        """Whether any difference could be significant."""
        return self.seeds >= self.seeds_needed

    @property
    def leaders(self) -> list[str]:
        """The algorithm with the best median, and those that it does not significantly beat."""
        best, *others = self.ranking
        return [best, *(other for other in others if self.between(best, other).winner != best)]

    def is_unbeaten(self, name: str) -> bool:
        """Tell whether no other algorithm is significantly better than this one."""
        return all(pair.winner in ("", name) for pair in self.pairs if name in (pair.first, pair.second))

    def __str__(self) -> str:
        if not self.alike:
            return self._outcome()
        distinct = self.objectives - sum(len(group) - 1 for group in self.alike)
        groups = "; ".join(f"{', '.join(group[:-1])} and {group[-1]}" for group in self.alike)
        return (
            f"{self._outcome()} The {self.objectives} objectives are really {distinct}, since these rank the trials "
            f"almost alike (Spearman's ρ ≥ {ALIKE}): {groups}."
        )

    def _outcome(self) -> str:
        best, *level = self.leaders
        if not self.pairs:
            return f"At {self.objectives} objectives only {best} ran, so there is nothing to test."
        where = f"At {self.objectives} objectives, by the hypervolume of {self.judged_set},"
        if not self.has_enough_seeds:
            tests = f"{len(self.pairs)} tests" if len(self.pairs) > 1 else "one test"
            return (
                f"{where} there are too few seeds to name a winner: with so few seeds no difference can be significant "
                f"after {tests}. Raise --seeds from {self.seeds} to {self.seeds_needed} or more. "
                f"{best} has the best median so far."
            )
        if not level:
            largest = max(self.between(best, other).p_holm for other in self.ranking[1:])
            return f"{where} the winner is {best}: it is significantly better than every other (p ≤ {largest:.2g})."
        beaten = [name for name in self.ranking if name not in self.leaders]
        return (
            f"{where} there is no clear winner: {best} has the best median, but is not significantly better than "
            f"{', '.join(level)}." + (f" It beats {', '.join(beaten)}." if beaten else "")
        )


def verdict_at(comparison: Comparison, count: int) -> Verdict:
    """Rank the algorithms at `count` objectives and test every pair."""
    series = {each.name: np.array(comparison.series(count, each, "hypervolume")) for each in comparison.algorithms}
    names = list(combinations(series, 2))
    raw = [wilcoxon_p_value(series[first], series[second]) for first, second in names]
    pairs = []
    for (first, second), p, corrected in zip(names, raw, holm(raw) if raw else [], strict=True):
        differences = series[first] - series[second]
        lead = float(np.median(differences))
        winner = "" if corrected >= SIGNIFICANT else first if (lead or differences.mean()) > 0 else second
        wins, losses = int((differences > 0).sum()), int((differences < 0).sum())
        pairs.append(Pair(first, second, lead, wins, losses, p, corrected, winner))
    ranking = sorted(series, key=lambda name: -np.median(series[name]))
    alike = _alike_objectives(comparison, count)
    return Verdict(count, comparison.options.seeds, ranking, pairs, comparison.judged_set, alike)


def _alike_objectives(comparison: Comparison, count: int) -> list[list[str]]:
    """Group the objectives by their correlation over a sample of the feasible trials."""
    if not comparison.problems:
        return []
    goal, names = comparison.indicator(count).goal, comparison.names(count)
    first = list(product(comparison.seeds, comparison.algorithms))[:CORRELATED_RUNS]
    runs = filter(None, (comparison.trials(RunId(count, algorithm, seed)) for seed, algorithm in first))
    costs = [goal.costs(run.values[goal.violation(run.values) == 0]) for run in runs]
    if not costs:
        return []
    sample = np.random.default_rng(0).permutation(np.unique(np.concatenate(costs), axis=0))[:CORRELATED_TRIALS]
    return [[names[column] for column in group] for group in correlated_columns(sample, ALIKE) if len(group) > 1]
