"""Objectives by name."""

from collections.abc import Callable

from archfront.common.errors import InputError
from archfront.common.messages import notice
from archfront.objectives import costs
from archfront.objectives.columns import Columns
from archfront.objectives.custom import custom_objective
from archfront.objectives.estimates import applicable_estimate, estimate
from archfront.objectives.graph import GRAPH_SCORES, graph_objective
from archfront.objectives.latency import latency
from archfront.objectives.objective import About, Context, Objective
from archfront.objectives.proxies.objective import PROXIES, proxy
from archfront.objectives.top1 import top1
from archfront.spaces.ofa import Ofa

Builder = Callable[[str, Context], Objective]

COSTS: dict[str, Builder] = {
    "macs": costs.macs,
    "flops": costs.macs,
    "params": costs.params,
    "memory": costs.memory,
    "latency": latency,
}
QUALITIES: dict[str, Builder] = {
    **dict.fromkeys(GRAPH_SCORES, graph_objective),
    "top1_pred": estimate,
    "top1_w10": estimate,
    "top1": top1,
    **dict.fromkeys(PROXIES, proxy),
}
BUILT_IN = QUALITIES | COSTS

JUDGES = ("top1", "top1_pred", "top1_w10", "graph_score", "avg_deg")
"""The first of these that a run has picks its winners."""


def make_objective(name: str, context: Context, columns: Columns) -> Objective:
    if columns.find(name):
        if name in BUILT_IN:
            notice(f"{name} is the table's column, not the built-in objective of that name")
        return columns.objective(name)
    if "+" in name:
        return _rank_sum(name, [make_objective(part.strip(), context, columns) for part in name.split("+")])
    if name in context.profiles:
        return latency(name, context)
    if name in BUILT_IN:
        return BUILT_IN[name](name, context)
    return custom_objective(name, context, dict.fromkeys([*BUILT_IN, *context.profiles, *columns.names]))


def _rank_sum(name: str, parts: list[Objective]) -> Objective:
    if any(part.adapt for part in parts):
        raise InputError(f"{name}: top1 changes as the supernet trains, so it cannot be part of a rank sum")
    trust = "The sum of its parts' ranks, the best highest: among a file's rows, or in a search among a fixed sample."
    about = About(name=name, kind="proxy", maximize=True, trust=trust)
    job_size = 1 if any(part.job_size for part in parts) else None
    return Objective(about, lambda ranks: ranks.sum(axis=1, dtype=float), job_size, parts=tuple(parts))


def default_objectives(context: Context) -> list[str]:
    if isinstance(context.space, Ofa) and context.data and not context.data.is_imagenet:
        quality = ["top1"]
    else:
        quality = applicable_estimate(context) or ["graph_score"] * (context.space.name in GRAPH_SCORE_WINS)
    return ["avg_deg", "macs", "latency", *quality]


# The spaces in which graph_score measurably ranks better than avg_deg: see docs/figures.md.
GRAPH_SCORE_WINS = ("ofa", "nb201", "transnas")
