"""Find the network of a run that the user means: by a winner's number, by its text, or by a budget."""

from collections.abc import Sequence

import numpy as np

from archfront.common.errors import InputError, unknown_name
from archfront.common.folders import user_path
from archfront.problem.feasibility import nearest_miss
from archfront.problem.options import Limits
from archfront.problem.problem import goal_of
from archfront.problem.profiles import expand_latency
from archfront.spaces.space import Space
from archfront.store.ranking import preferred_rows
from archfront.store.run import StoredRun
from archfront.tables.architectures import read_architectures
from archfront.winners.selection import Build, select_timed


def named_network(space: Space, winners: Sequence[str], winner: int | None, arch: str | None) -> str:
    """Return the network that `--winner` or `--arch` names, or else the first winner. `arch` may be a file."""
    if arch is not None:
        if winner is not None:
            raise InputError("give --winner or --arch, not both")
        is_file = len(arch) < 250 and user_path(arch).exists()
        return space.spell(read_architectures(arch).genes(space)[0].tolist() if is_file else space.parse(arch))
    if not winners:
        raise InputError("the run has no winners; name a network with --arch")
    if not 1 <= (number := 1 if winner is None else winner) <= len(winners):
        raise InputError(f"--winner is {winner}, and the run has winners 1 to {len(winners)}")
    return winners[number - 1]


def best_within(run: StoredRun, budget: Limits, build: Build, space: Space, *, trained_only: bool) -> str:
    """Return the best network that meets the budget and the run's constraints, by measurement where there is one."""
    limits = {}
    for side, tighter in (("max", min), ("min", max)):
        limits[side] = dict(getattr(run.config, side))
        for given, limit in getattr(budget, side).items():
            for name in expand_latency([given], run.plan.profiles):
                if name not in run.names:
                    raise unknown_name("objective of this run", name, run.names)
                limits[side][name] = tighter(limit, limits[side].get(name, limit))
    tightest = budget.changed(**limits)
    goal = goal_of(run.plan.columns, run.config.objectives, tightest)
    trained = np.array([run.row_of[arch] for arch in run.results.trained if arch in run.row_of], dtype=np.intp)
    rows = trained if trained_only and len(trained) else np.arange(len(run.trials.archs))
    if chosen := select_timed(run, rows, 1, goal, build, space, preferred_rows):
        return chosen[0]
    values = run.best_known()
    row = rows[goal.violation(values[rows]).argmin()]
    if not goal.violation(values[[row]])[0] and not space.connected(space.parse_all([run.trials.archs[row]]))[0]:
        raise InputError("the only networks within that budget have a disconnected cell, and can only guess")
    among = "among the networks that have trained weights (--untrained adds the rest), " if rows is trained else ""
    raise InputError(
        among + nearest_miss(tightest, run.trials.archs[row], dict(zip(run.names, values[row], strict=True)))
    )
