"""Convert architectures and models with NASGraph's literal algorithm."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from archfront.common.errors import InputError
from archfront.common.plugins import find_plugin
from archfront.evolution.goal import Batch, Goal, joined
from archfront.evolution.loop import Search
from archfront.evolution.selectors.gain import greedy_hypervolume
from archfront.nasgraph.channel_graph import ChannelGraph
from archfront.nasgraph.literal import convert
from archfront.objectives.graph import GRAPH_SCORES
from archfront.problem.from_settings import chosen_space, search_problem
from archfront.problem.settings import ProblemSettings
from archfront.spaces.space import Surrogate
from archfront.tables.architectures import listed_architectures, read_architectures

MAX_GRAPHS = 8
POPULATION, BUDGET = 100, 10_000


def graphs_of(targets: Sequence[str], settings: ProblemSettings) -> list[tuple[str, ChannelGraph]]:
    """Each target is an architecture, a file of them, `timm:NAME`, or `module:name` for a torch model."""
    graphs = []
    for target in targets:
        is_file = len(target) < 250 and Path(target).exists()
        if not is_file and re.fullmatch(r"[\w.]+:[\w.-]+", target):
            graphs.append((target, _model_graph(target, settings)))
            continue
        file = read_architectures(Path(target)) if is_file else listed_architectures([target])
        space = chosen_space(settings.changed(space=settings.space or file.space_name))
        if len(graphs) + len(genes := file.genes(space)) > MAX_GRAPHS:
            raise InputError(
                f"a picture holds {MAX_GRAPHS} graphs at most; `archfront score` gives the properties of more"
            )
        small = space.surrogate(Surrogate(*settings.surrogate))
        graphs += [
            (space.spell(row.tolist()), convert(small.layout(row), row, settings.seed, settings.threshold))
            for row in genes
        ]
    return graphs


def best_and_worst(score: str, settings: ProblemSettings) -> list[str]:
    """Of the whole space where it can be listed, and otherwise the best and worst that a search finds."""
    if score not in GRAPH_SCORES:
        raise InputError(f"--by is {score!r}, not one of {', '.join(GRAPH_SCORES)}")
    problem = search_problem(
        settings.changed(objectives=(score, "graph_score")[: 1 + (score == "avg_deg")], max={"macs": np.inf})
    )
    values, ends = problem.objective(score).values, []
    for goal in Goal([-1]), Goal([1]):

        def evaluate(genes: np.ndarray, _generation: int = 0, goal: Goal = goal) -> Batch:
            return goal.batch(genes, values(genes)[:, None])

        everything, search = (
            problem.variation.everything(),
            Search(problem.variation, greedy_hypervolume, POPULATION, settings.seed),
        )
        found = joined(list(search.run(evaluate, BUDGET))) if everything is None else evaluate(everything)
        ends.append(problem.space.spell(found.genes[found.costs.argmin()].tolist()))
    return ends


def _model_graph(target: str, settings: ProblemSettings) -> ChannelGraph:
    from torch import nn

    from archfront.nasgraph.tracing import trace_model
    from archfront.weights.timm_models import create_timm

    if target.startswith("timm:"):
        model = create_timm(target.removeprefix("timm:"), pretrained=False)
    else:
        model = find_plugin("model", target, ())
        try:
            model = model if isinstance(model, nn.Module) else model()
        except Exception as error:
            raise InputError(f"cannot make a model from {target}: {type(error).__name__}: {error}") from error
        if not isinstance(model, nn.Module):
            raise InputError(f"{target} is neither a torch module nor a function that returns one")
    usual = getattr(model, "pretrained_cfg", {}).get("input_size", (224,))
    return trace_model(model, (settings.resolution or usual)[-1], settings.seed, settings.threshold)
