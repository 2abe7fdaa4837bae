"""Scores from NASGraph's channel graph."""

from archfront.common.messages import log
from archfront.nasgraph import expected, score
from archfront.nasgraph.properties import PROPERTIES, Totals
from archfront.network.layout import Genes, Layout
from archfront.objectives.objective import About, Context, Objective, Values

GRAPH_SCORES = (*PROPERTIES, "graph_score")

# docs/figures.md has the method behind each of these.
RANKING = {
    ("avg_deg", "nb201"): "Kendall τ with trained accuracy is 0.57 to 0.60.",
    ("avg_deg", "darts"): "Kendall τ with CIFAR-10 accuracy is about 0.5, below that of the parameter count.",
    ("avg_deg", "ofa"): "It misleads in this space: Kendall τ with ImageNet top-1 is 0.3, and that of MACs is 0.8.",
    ("graph_score", "nb201"): "Kendall τ with trained accuracy is 0.71 to 0.75.",
    ("graph_score", "darts"): "Kendall τ with CIFAR-10 accuracy is about 0.5, below that of the parameter count.",
    ("graph_score", "ofa"): "Kendall τ with ImageNet top-1 is 0.9 at 224 px. It cannot see resolution.",
}


def graph_objective(name: str, context: Context) -> Objective:
    def of_layout(layout: Layout, genes: Genes) -> Values:
        graph = expected.expected_graph(layout, context.threshold)
        return (
            score.graph_score(graph, genes)
            if name == "graph_score"
            else PROPERTIES[name](Totals(*graph.totals(genes).T))
        )

    converted = context.space.surrogate(context.surrogate)
    ranking = RANKING.get((name, context.space.name), "`archfront validate` measures how well it ranks.")
    if caveat := context.space.graph_caveat:
        log.warning("%s: %s", name, caveat)
        ranking = f"The {caveat}."
    trust = f"A training-free score of the network's channel graph, not an accuracy. {ranking}"
    about = About(name=name, kind="proxy", maximize=True, trust=trust)
    return Objective(about, lambda genes: converted.by_layout(of_layout, genes))
