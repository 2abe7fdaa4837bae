"""pymoo's algorithms. Those that we set up get categorical operators on a space, as pymoo's manual advises."""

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
from archfront.evolution.outside.ledger import WORST, Ledger
from archfront.evolution.selectors.nsga3 import reference_directions

ALGORITHMS = {"nsga2": NSGA2, "nsga3": NSGA3, "moead": MOEAD, "sms": SMSEMOA, "rvea": RVEA}
IDLE_STEPS = 50


def run(code: Any, ledger: Ledger, population: int) -> Indexes:
    """Spend the budget with a class or a copy of an instance, and return the trials of its last population."""
    # pymoo silences every warning of the process unless it is fenced in.
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        algorithm = _made(code, ledger, population) if isinstance(code, type) else deepcopy(code)
        if (rays := getattr(algorithm, "ref_dirs", None)) is not None and np.shape(rays)[1] != ledger.objectives:
            raise InputError(
                f"{type(algorithm).__name__} has directions for {np.shape(rays)[1]} objectives, and the problem has "
                f"{ledger.objectives}; pass its class, which is set up for each count"
            )
        problem = _Problem(ledger, is_constrained=ledger.has_limits and not isinstance(algorithm, MOEAD))
        algorithm.setup(problem, seed=ledger.seed, termination=("n_eval", ledger.budget))
        idle = 0
        while not ledger.is_spent and idle < IDLE_STEPS:
            before = len(ledger.rows)
            algorithm.next()
            algorithm.evaluator.n_eval = len(ledger.rows)
            idle = idle + 1 if len(ledger.rows) == before else 0
    rows = ledger.rows_of(ledger.variation.decode(algorithm.pop.get("X")))
    return rows[rows >= 0]


def _made(kind: Any, ledger: Ledger, population: int) -> Any:
    options: dict[str, Any] = {"pop_size": population}
    if "ref_dirs" in (taken := signature(kind).parameters):
        options = {"ref_dirs": reference_directions(ledger.objectives, population)}
    if "n_neighbors" in taken:
        options["n_neighbors"] = min(population, max(4, population // 5))
    if ledger.variation.is_categorical:
        operators = {"sampling": IntegerRandomSampling(), "crossover": UniformCrossover(), "mutation": _Redraw()}
        options |= {name: operator for name, operator in operators.items() if name in taken}
        options |= {"repair": _Canonical()} if "mutation" in taken else {}
    return kind(**options)


class _Problem(Problem):
    def __init__(self, ledger: Ledger, *, is_constrained: bool) -> None:
        low, high = ledger.variation.bounds
        super().__init__(n_var=len(low), n_obj=ledger.objectives, n_ieq_constr=int(is_constrained), xl=low, xu=high)
        self.ledger = ledger

    def __deepcopy__(self, _memo: Any) -> "_Problem":
        """An algorithm that saves its history copies its problem in every generation."""
        return self

    def _evaluate(self, x: Values, out: dict[str, Any], *_: Any, **__: Any) -> None:
        out["X"] = self.ledger.admit(x)
        costs, violation = self.ledger.answer(out["X"])
        if self.n_ieq_constr:
            out["F"], out["G"] = costs, violation
        else:
            # MOEA/D takes no constraints, so a point that breaks one is worse than any that does not.
            out["F"] = np.where(violation[:, None] > 0, np.minimum(10 + violation[:, None], WORST), costs)


class _Redraw(Mutation):
    """Polynomial mutation with rounding would leave nearly every gene as it is."""

    def _do(self, problem: _Problem, x: Values, *_: Any, random_state: np.random.Generator, **__: Any) -> Values:
        drawn = random_state.integers(problem.xu.astype(int) + 1, size=x.shape)
        return np.where(random_state.random(x.shape) < 1 / problem.n_var, drawn, x)


class _Canonical(Repair):
    """So that pymoo knows two spellings of one architecture for duplicates."""

    def _do(self, problem: _Problem, x: Values, **_: Any) -> Values:
        return problem.ledger.variation.encode(problem.ledger.variation.decode(x))
