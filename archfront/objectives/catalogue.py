"""The built-in objectives by name, and the lookup of any objective that a user names."""

from collections.abc import Callable

from archfront.common.errors import InputError
from archfront.common.messages import notice
from archfront.datasets.balance import BALANCED, RECALL
from archfront.objectives import costs
from archfront.objectives.accuracy import PREDICTED_ACCURACIES, by_class, estimate, estimate_applies, top1
from archfront.objectives.columns import TableColumns
from archfront.objectives.custom import custom_objective
from archfront.objectives.darts_score import darts_score
from archfront.objectives.graph import GRAPH_SCORES, graph_objective
from archfront.objectives.latency import latency
from archfront.objectives.objective import Context, Objective, ObjectiveInfo
from archfront.objectives.proxies.objective import PROXIES, proxy

Builder = Callable[[str, Context], Objective]

COSTS: dict[str, Builder] = {
    "macs": costs.macs,
    "flops": costs.macs,
    "params": costs.params,
    "memory": costs.memory,
    "flash": costs.flash,
    "ram": costs.ram,
    "latency": latency,
}
QUALITIES: dict[str, Builder] = {
    **dict.fromkeys(GRAPH_SCORES, graph_objective),
    "darts_score": darts_score,
    **dict.fromkeys(PREDICTED_ACCURACIES, estimate),
    "top1": top1,
    BALANCED: by_class,
    **dict.fromkeys(PROXIES, proxy),
}
BUILT_IN = QUALITIES | COSTS

RANKING_OBJECTIVES = (BALANCED, "top1", "top1_pred", "top1_w10")
"""The objectives by which winners are ranked, in order of preference."""
FALLBACK_RANKING_OBJECTIVES = ("darts_score", "graph_score", "avg_deg")
"""The scores that rank winners when a run has none of `RANKING_OBJECTIVES` and no maximised table column."""


def make_objective(name: str, context: Context, columns: TableColumns) -> Objective:
    """Build the objective `name`: a table's column, a rank sum `a+b`, a latency, a built-in, or a user's function."""
    if columns.find(name):
        if name in BUILT_IN:
            notice(f"{name} is the table's column, not the built-in objective of that name")
        return columns.objective(name)
    if name.startswith(RECALL):
        return by_class(name, context)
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
    info = ObjectiveInfo(name=name, kind="proxy", maximize=True, trust=trust)
    job_size = 1 if any(part.is_expensive for part in parts) else None
    return Objective(info, lambda ranks: ranks.sum(axis=1, dtype=float), job_size, parts=tuple(parts))


def default_objectives(context: Context) -> list[str]:
    """Return the space's usual objectives, and the first of its quality objectives that applies."""

    def applies(name: str) -> bool:
        if name == "top1":
            return bool(context.data and not context.data.is_imagenet)
        return name not in PREDICTED_ACCURACIES or estimate_applies(name, context)

    quality = next(filter(applies, context.space.quality_objectives), None)
    return list(dict.fromkeys(filter(None, [*context.space.base_objectives, quality])))
