"""Training-free objectives from NASGraph's channel graph."""

from archfront.common.messages import log
from archfront.nasgraph.properties import PROPERTIES, Totals
from archfront.network.layout import Genes, Layout
from archfront.objectives.objective import Context, Objective, ObjectiveInfo, Values

GRAPH_SCORES = (*PROPERTIES, "graph_score")

# docs/figures.md has the method behind each of these.
RANK_CORRELATIONS = {
    ("avg_deg", "nb201"): "Kendall τ with trained accuracy is 0.57 to 0.60.",
    ("avg_deg", "darts"): "Kendall τ with CIFAR-10 accuracy is about 0.5, below that of the parameter count.",
    ("avg_deg", "ofa"): "It misleads in this space: Kendall τ with ImageNet top-1 is 0.3, and that of MACs is 0.8.",
    ("graph_score", "nb201"): "Kendall τ with trained accuracy is 0.71 to 0.75.",
    ("graph_score", "darts"): "Kendall τ with CIFAR-10 accuracy is about 0.5, below that of the parameter count.",
    ("graph_score", "ofa"): "Kendall τ with ImageNet top-1 is 0.9 at 224 px. It cannot see resolution.",
}


def graph_objective(name: str, context: Context) -> Objective:
    """Build one of `GRAPH_SCORES`, computed on the expected graph of the space's scaled-down surrogate."""
    # These load scipy.sparse, which other objectives do not need.
    from archfront.nasgraph.expected import expected_graph
    from archfront.nasgraph.score import graph_score

    def layout_values(layout: Layout, genes: Genes) -> Values:
        graph = expected_graph(layout, context.threshold)
        if name == "graph_score":
            return graph_score(graph, genes)
        return PROPERTIES[name](Totals(*graph.totals(genes).T))

    surrogate = context.space.surrogate(context.surrogate)
    ranking = RANK_CORRELATIONS.get((name, context.space.name), "`archfront validate` measures how well it ranks.")
    if caveat := context.space.graph_caveat:
        log.warning("%s: %s", name, caveat)
        ranking = f"The {caveat}."
    trust = f"A training-free score of the network's channel graph, not an accuracy. {ranking}"
    info = ObjectiveInfo(name=name, kind="proxy", maximize=True, trust=trust)
    return Objective(info, lambda genes: surrogate.by_layout(layout_values, genes))
