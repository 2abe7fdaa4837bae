"""Values of objectives for a batch. An objective that fails on a network fails only that trial."""

import errno
import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from archfront.common.errors import DivergedError, InputError
from archfront.common.executors import Executor
from archfront.common.messages import progress
from archfront.network.layout import Genes
from archfront.objectives.objective import Objective, Values

MAX_REASON = 300
MEMORY_PAUSES = (0, 2, 10)
"""Seconds before each further try of the networks that ran out of memory."""
# torch raises a plain RuntimeError on a CPU, and so do cuDNN and cuBLAS.
OUT_OF_MEMORY = re.compile(r"MemoryError|out of memory|allocate memory|ALLOC_FAILED|bad_alloc")

Attempt = tuple[float, str]
"""A value, and why it is NaN if an error made it so."""
Attempts = dict[tuple[str, bytes], Attempt]
"""By the objective's name and the genes."""


class Evaluation(NamedTuple):
    """The values of a batch, with NaN where an objective failed."""

    values: Values
    errors: list[str]
    """For each row, why it failed. Empty where it did not."""


class Evaluator:
    """Computes objectives for batches, sends expensive ones to an executor, and caches their values.

    `reference` gives the architectures among which a rank sum ranks. Evaluators that get the same `attempts` share
    that cache.
    """

    def __init__(
        self, executor: Executor, reference: Callable[[Objective], Genes], attempts: Attempts | None = None
    ) -> None:
        self.executor, self.reference = executor, reference
        self.attempts: Attempts = {} if attempts is None else attempts
        self.last_success: dict[str, Genes] = {}
        self.ranked: dict[tuple[str, str], Values] = {}

    def __call__(
        self, objectives: Sequence[Objective], genes: Genes, given: Mapping[str, Values] | None = None
    ) -> Evaluation:
        """Evaluate a batch. The objectives in `given` take those values, and are not computed."""
        given = given or {}
        values = np.column_stack(
            [given[each.name] if each.name in given else self.values(each, genes) for each in objectives]
        )
        errors = [""] * len(genes)
        for row, column in np.argwhere(~np.isfinite(values))[::-1]:
            objective = objectives[column]
            known = (self.attempts.get((part.name, genes[row].tobytes())) for part in objective.parts or [objective])
            reason = next((attempt[1] for attempt in known if attempt and attempt[1]), f"gave {values[row, column]}")
            errors[row], values[row, column] = f"{objective.name} {reason}", np.nan
        return Evaluation(values, errors)

    def remember(self, genes: Genes, given: Mapping[str, Values]) -> None:
        """Cache expensive values that were computed elsewhere."""
        for name, values in given.items():
            self.attempts |= {(name, row.tobytes()): (value, "") for row, value in zip(genes, values, strict=True)}

    def values(self, objective: Objective, genes: Genes) -> Values:
        """Return one objective's value for each row, or NaN where it fails."""
        if objective.parts:
            return objective.values(np.column_stack([self._ranks(objective, part, genes) for part in objective.parts]))
        if not objective.job_size:
            return objective.values(genes)
        keys = [(objective.name, row.tobytes()) for row in genes]
        wanted = {key: row for key, row in zip(keys, genes, strict=True) if objective.adapt or key not in self.attempts}
        rows, size = list(wanted.values()), objective.job_size
        jobs = [np.array(rows[start : start + size]) for start in range(0, len(rows), size)]
        attempts: list[Attempt] = []
        with progress(objective.name, len(rows)) as advance:
            for done in self.executor(partial(_attempt, objective.values), jobs):
                attempts += done
                advance(len(done))
        self._retry_out_of_memory(objective, rows, attempts)
        self.attempts.update(zip(wanted, attempts, strict=True))
        return np.array([self.attempts[key][0] for key in keys])

    def _retry_out_of_memory(self, objective: Objective, rows: list[Genes], attempts: list[Attempt]) -> None:
        """Retry, one at a time, the attempts that ran out of memory, and update `attempts` in place.

        Raises OSError if a network that fitted before now fails too, since the machine is then at fault.
        """

        def alone(row: Genes) -> Attempt:
            ((attempt,),) = self.executor(partial(_attempt, objective.values), [row[None]])
            return attempt

        def short_of_memory() -> list[int]:
            return [index for index, (_, reason) in enumerate(attempts) if OUT_OF_MEMORY.search(reason)]

        for pause in MEMORY_PAUSES:
            if waiting := short_of_memory():
                time.sleep(pause)
                for index in waiting:
                    attempts[index] = alone(rows[index])
        if succeeded := [row for row, (value, _) in zip(rows, attempts, strict=True) if np.isfinite(value)]:
            self.last_success[objective.name] = succeeded[-1]
        control = self.last_success.get(objective.name)
        if short_of_memory() and control is not None and OUT_OF_MEMORY.search(alone(control)[1]):
            raise OSError(errno.ENOMEM, f"{objective.name} runs out of memory even on a network that fitted before")

    def _ranks(self, whole: Objective, part: Objective, genes: Genes) -> Values:
        """Rank each row among the reference, from 1 for the worst. Ties share the mean of their ranks."""
        if (whole.name, part.name) not in self.ranked:
            self.ranked[whole.name, part.name] = np.sort(-part.info.sign * self.values(part, self.reference(whole)))
        among, own = self.ranked[whole.name, part.name], -part.info.sign * self.values(part, genes)
        ranks = (np.searchsorted(among, own, "left") + np.searchsorted(among, own, "right") + 1) / 2
        return np.where(np.isfinite(own), ranks, np.nan)


def _attempt(values: Callable[[Genes], Values], genes: Genes) -> list[Attempt]:
    try:
        return [(value, "") for value in values(genes).tolist()]
    except DivergedError as error:
        reason = f"failed: {error}"
    except InputError:
        # A broken image, say, is no fault of the network's, and would fail every trial.
        raise
    except (Exception, SystemExit) as error:
        reason = f"raised {type(error).__name__}: {error}"
    # Outside the handlers, where the traceback no longer holds the failed job's tensors.
    if len(genes) > 1:
        return [attempt for row in genes for attempt in _attempt(values, row[None])]
    return [(np.nan, " ".join(reason.split())[:MAX_REASON])]
