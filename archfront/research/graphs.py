"""Build the channel graphs of architectures and torch models, with NASGraph's literal algorithm."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch import nn

from archfront.common.errors import InputError
from archfront.common.folders import user_path
from archfront.common.messages import log
from archfront.common.plugins import find_plugin
from archfront.common.sizes import square_side
from archfront.evolution.goal import Batch, Goal, concatenated
from archfront.evolution.loop import Search
from archfront.evolution.selectors.greedy_hypervolume import greedy_hypervolume
from archfront.nasgraph.channel_graph import ChannelGraph
from archfront.nasgraph.reference import convert
from archfront.nasgraph.tracing import trace_model
from archfront.objectives.graph import GRAPH_SCORES
from archfront.problem.options import ProblemOptions
from archfront.problem.resolve import chosen_space, search_problem
from archfront.spaces.space import SurrogateSize
from archfront.tables.architectures import listed_architectures, read_architectures

MAX_GRAPHS = 8
POPULATION, BUDGET = 100, 10_000


def build_graphs(targets: Sequence[Any], options: ProblemOptions) -> list[tuple[str, ChannelGraph]]:
    """Return the name and the graph of every network in `targets`.

    A target is an architecture, a file or a frame of them, `timm:NAME`, or a torch model or its `module:name`.
    """
    graphs, caveats = [], set()
    for target in targets:
        # A long architecture is not a valid file name, and looking it up would raise.
        is_text = isinstance(target, str) and not (len(target) < 250 and user_path(target).exists())
        if isinstance(target, nn.Module) or (is_text and re.fullmatch(r"[\w.]+:[\w.-]+", target)):
            graphs.append((target if is_text else type(target).__name__, _model_graph(target, options)))
            continue
        file = listed_architectures([target]) if is_text else read_architectures(target)
        space = chosen_space(options.changed(space=options.space or file.space_name))
        genes = file.genes(space)
        if len(graphs) + len(genes) > MAX_GRAPHS:
            raise InputError(
                f"a picture holds {MAX_GRAPHS} graphs at most; `archfront score` gives the properties of more"
            )
        caveats.add(space.graph_caveat)
        surrogate = space.surrogate(SurrogateSize(*options.surrogate))
        graphs += [
            (space.spell(row.tolist()), convert(surrogate.layout(row), row, options.seed, options.threshold))
            for row in genes
        ]
    for caveat in sorted(filter(None, caveats)):
        log.warning(caveat)
    return graphs


def best_and_worst(score: str, options: ProblemOptions) -> list[str]:
    """Return the architectures with the highest and the lowest value of a graph score.

    A space that is small enough is enumerated, and any other is searched.
    """
    if score not in GRAPH_SCORES:
        raise InputError(f"--by is {score!r}, not one of {', '.join(GRAPH_SCORES)}")
    problem = search_problem(
        options.changed(objectives=(score, "graph_score") if score == "avg_deg" else (score,), max={"macs": np.inf})
    )
    values, archs = problem.objective(score).values, []
    for goal in Goal([-1]), Goal([1]):

        def evaluate(genes: np.ndarray, _generation: int = 0, goal: Goal = goal) -> Batch:
            return goal.batch(genes, values(genes)[:, None])

        everything = problem.variation.all_points()
        search = Search(problem.variation, greedy_hypervolume, POPULATION, options.seed)
        found = concatenated(list(search.run(evaluate, BUDGET))) if everything is None else evaluate(everything)
        archs.append(problem.space.spell(found.genes[found.costs.argmin()].tolist()))
    return archs


def _model_graph(target: str | nn.Module, options: ProblemOptions) -> ChannelGraph:
    if isinstance(target, nn.Module):
        model = target
    elif target.startswith("timm:"):
        from archfront.weights.timm_models import create_timm

        model = create_timm(target.removeprefix("timm:"), pretrained=False)
    else:
        model = find_plugin("model", target, ())
        try:
            model = model if isinstance(model, nn.Module) else model()
        except Exception as error:
            raise InputError(f"cannot make a model from {target}: {type(error).__name__}: {error}") from error
        if not isinstance(model, nn.Module):
            raise InputError(f"{target} is neither a torch module nor a function that returns one")
    default_size = getattr(model, "pretrained_cfg", {}).get("input_size", (224,))
    side = square_side((options.resolution or default_size)[-1], "graph")
    return trace_model(model, side, options.seed, options.threshold)
