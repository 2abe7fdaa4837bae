"""Run pymoo's algorithms. A class is given categorical operators on a space, as pymoo's manual advises."""

import warnings
from copy import deepcopy
from inspect import signature
from typing import Any

import numpy as np
from pymoo.algorithms.moo.moead import MOEAD
from pymoo.algorithms.moo.nsga2 import NSGA2
from pymoo.algorithms.moo.nsga3 import NSGA3
from pymoo.algorithms.moo.rvea import RVEA
from pymoo.algorithms.moo.sms import SMSEMOA
from pymoo.core.mutation import Mutation
from pymoo.core.problem import Problem
from pymoo.core.repair import Repair
from pymoo.operators.crossover.ux import UniformCrossover
from pymoo.operators.sampling.rnd import IntegerRandomSampling

from archfront.common.errors import InputError
from archfront.evolution.arrays import Indexes, Values
from archfront.evolution.external.archive import PENALTY, EvaluationArchive
from archfront.evolution.selectors.nsga3 import reference_directions

ALGORITHMS = {"nsga2": NSGA2, "nsga3": NSGA3, "moead": MOEAD, "sms": SMSEMOA, "rvea": RVEA}
MAX_IDLE_STEPS = 50


def run(code: Any, archive: EvaluationArchive, population: int) -> Indexes:
    """Spend the budget with an algorithm's class or a copy of an instance, and return the final population's rows."""
    # pymoo silences every warning of the process unless its filters are undone.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        algorithm = _instantiate(code, archive, population) if isinstance(code, type) else deepcopy(code)
        ref_dirs = getattr(algorithm, "ref_dirs", None)
        if ref_dirs is not None and np.shape(ref_dirs)[1] != archive.objectives:
            raise InputError(
                f"{type(algorithm).__name__} has directions for {np.shape(ref_dirs)[1]} objectives, and the problem "
                f"has {archive.objectives}; pass its class, which is set up for each count"
            )
        problem = _Problem(archive, is_constrained=archive.has_limits and not isinstance(algorithm, MOEAD))
        algorithm.setup(problem, seed=archive.seed, termination=("n_eval", archive.budget))
        idle = 0
        while not archive.is_exhausted and idle < MAX_IDLE_STEPS:
            before = len(archive.rows)
            algorithm.next()
            algorithm.evaluator.n_eval = len(archive.rows)
            idle = idle + 1 if len(archive.rows) == before else 0
    rows = archive.rows_of(archive.variation.decode(algorithm.pop.get("X")))
    return rows[rows >= 0]


def _instantiate(algorithm_class: Any, archive: EvaluationArchive, population: int) -> Any:
    options: dict[str, Any] = {"pop_size": population}
    parameters = signature(algorithm_class).parameters
    if "ref_dirs" in parameters:
        options = {"ref_dirs": reference_directions(archive.objectives, population)}
    if "n_neighbors" in parameters:
        options["n_neighbors"] = min(population, max(4, population // 5))
    if archive.variation.is_categorical:
        operators = {"sampling": IntegerRandomSampling(), "crossover": UniformCrossover(), "mutation": _RandomReset()}
        options |= {name: operator for name, operator in operators.items() if name in parameters}
        if "mutation" in parameters:
            options["repair"] = _Canonical()
    return algorithm_class(**options)


class _Problem(Problem):
    """An evaluation archive as a pymoo problem."""

    def __init__(self, archive: EvaluationArchive, *, is_constrained: bool) -> None:
        low, high = archive.variation.bounds
        super().__init__(n_var=len(low), n_obj=archive.objectives, n_ieq_constr=int(is_constrained), xl=low, xu=high)
        self.archive = archive

    def __deepcopy__(self, _memo: Any) -> "_Problem":
        """Return the problem itself, since an algorithm that saves its history copies it in every generation."""
        return self

    def _evaluate(self, x: Values, out: dict[str, Any], *_: Any, **__: Any) -> None:
        out["X"] = self.archive.replace_repeats(x)
        costs, violation = self.archive.lookup(out["X"])
        if self.n_ieq_constr:
            out["F"], out["G"] = costs, violation
        else:
            # MOEA/D takes no constraints, so a point that breaks one is worse than any that does not.
            out["F"] = np.where(violation[:, None] > 0, np.minimum(10 + violation[:, None], PENALTY), costs)


class _RandomReset(Mutation):
    """Random-reset mutation. Polynomial mutation with rounding would leave nearly every gene unchanged."""

    def _do(self, problem: _Problem, x: Values, *_: Any, random_state: np.random.Generator, **__: Any) -> Values:
        drawn = random_state.integers(problem.xu.astype(int) + 1, size=x.shape)
        return np.where(random_state.random(x.shape) < 1 / problem.n_var, drawn, x)


class _Canonical(Repair):
    """A repair that makes genes canonical, so that pymoo sees two encodings of one architecture as duplicates."""

    def _do(self, problem: _Problem, x: Values, **_: Any) -> Values:
        return problem.archive.variation.encode(problem.archive.variation.decode(x))
