def graph_score(graph, genes):
    pass
