from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from scipy.stats import kendalltau
from support import CELL, read, saved
from torch import nn

import archfront
from archfront import InputError
from archfront.nasgraph.edge_statistics import edge_statistics
from archfront.nasgraph.expected import expected_graph
from archfront.nasgraph.properties import PROPERTIES, Totals
from archfront.nasgraph.reference import convert
from archfront.nasgraph.tracing import trace_model
from archfront.network.layers import Conv
from archfront.network.shapes import Shape
from archfront.spaces.catalogue import SPACES
from archfront.spaces.darts import Darts
from archfront.spaces.nb201 import Nb201
from archfront.spaces.space import SurrogateSize


def expected(space, row, threshold=0):
    return Totals(*expected_graph(space.layout(row), threshold).totals(row[None]).T)


@pytest.mark.parametrize(
    ("name", "size", "threshold", "draws"),
    [
        ("nb201", SurrogateSize(), 0, 3),
        ("nb201", SurrogateSize(1, 1, 3), 0, 150),
        ("nb201", SurrogateSize(), 100, 3),
        ("darts", SurrogateSize(), 0, 2),
        ("transnas", SurrogateSize(), 0, 3),
        pytest.param("nds-nasnet", SurrogateSize(), 0, 2, marks=pytest.mark.slow),
        ("ofa", SurrogateSize(), 0, 1),
    ],
)
def test_the_expected_graph_is_the_mean_of_sampled_graphs(name, size, threshold, draws):
    space = SPACES[name]().surrogate(size)
    row = space.sample(1, np.random.default_rng(3))[0]
    literal = np.mean([convert(space.layout(row), row, seed, threshold).totals() for seed in range(draws)], axis=0)
    for compute in PROPERTIES.values():
        assert compute(expected(space, row, threshold))[0] == pytest.approx(compute(Totals(*literal)), rel=0.05)


@pytest.mark.parametrize(
    ("kernel", "stride", "probability"), [(1, 1, 0.5), (3, 1, 0.84), (3, 2, 0.7), (5, 1, 0.91), (7, 1, 0.94)]
)
def test_edge_probabilities(kernel, stride, probability):
    stage = (Conv(16, kernel, stride),), Shape(16, 32, 32)
    assert edge_statistics([stage], 0)[stage].probability == pytest.approx(probability, abs=0.01)


@pytest.mark.parametrize(("file", "space"), [("nb201", Nb201()), ("darts", Darts(resolution=32, stem="cifar"))])
def test_node_and_edge_counts_match_the_authors_code(data, file, space):
    small = space.surrogate(SurrogateSize())
    for text, nodes, edges in read(data / f"reference/{file}_graphs.csv")[["arch", "nodes", "edges"]].to_numpy():
        totals = expected(small, np.array(space.parse(text)))
        assert round(totals.nodes[0]) == nodes
        assert totals.edges[0] == pytest.approx(edges, rel=0.025)


@pytest.mark.parametrize(("file", "tau"), [("cifar10", 0.58), ("cifar100", 0.60), ("ImageNet16-120", 0.57)])
def test_ranking_of_all_of_nb201(data, file, tau):
    table = read(data / f"nb201/nasbench201_{file}.csv")
    scores = archfront.score(table["arch str"], objectives="avg_deg,graph_score")
    assert kendalltau(scores.avg_deg, table["test accuracy"]).statistic == pytest.approx(tau, abs=0.01)
    assert kendalltau(scores.graph_score, table["test accuracy"]).statistic > 0.7


def test_properties_equal_networkxs_on_the_graphml(cli):
    ours = cli("graph --out g", [CELL]).table.iloc[0]
    graph = nx.read_graphml("g/graph-1.graphml")
    nodes, edges, degrees = len(graph), graph.number_of_edges(), np.array([degree for _, degree in graph.degree])
    assert (ours.nodes, ours.edges) == (nodes, edges)
    assert ours.avg_deg == pytest.approx(degrees.mean())
    assert ours.density == pytest.approx(nx.density(graph))
    assert ours.resilience == pytest.approx(
        sum(graph.in_degree(node) * graph.out_degree(node) for node in graph) / edges
    )
    assert ours.wedge == (degrees * (degrees - 1) / 2).sum()
    assert "nor_conv_1x1" in Path("g/graph.svg").read_text()


def test_extremes_draws_the_best_and_the_worst_graph(cli):
    table = cli("graph --space nb201 --extremes --out g").table
    assert table.arch[0].count("nor_conv_3x3") == 6
    assert "conv" not in table.arch[1]
    assert "worst by avg_deg" in Path("g/graph.svg").read_text()


def test_graph_score_ignores_dead_paths_and_penalises_pooling():
    def score(*operations):
        return archfront.score(
            "|{}~0|+|{}~0|{}~1|+|{}~0|{}~1|{}~2|".format(*operations), objectives="graph_score"
        ).graph_score[0]

    conv, none, skip, pool = "nor_conv_3x3", "none", "skip_connect", "avg_pool_3x3"
    assert score(conv, conv, conv, none, none, none) == 0
    assert score(conv, conv, conv, conv, none, none) == score(none, none, none, conv, none, none) > 0
    assert score(conv, none, none, skip, conv, none) > score(conv, none, none, pool, conv, none)


@pytest.mark.parametrize("name", ["ofa", "darts", "nb201"])
def test_a_value_does_not_depend_on_its_batch(name):
    space = SPACES[name]()
    texts, objectives = space.texts(space.sample(20, np.random.default_rng(0))), "avg_deg,wedge,graph_score,memory"
    assert (
        archfront.score(texts, objectives=objectives).iloc[7].tolist()
        == archfront.score(texts[7], objectives=objectives).iloc[0].tolist()
    )


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.left, self.right = nn.Conv2d(3, 64, 1), nn.Conv2d(64, 64, 1), nn.Conv2d(64, 32, 3, padding=1)
        self.gate, self.pool = nn.Conv2d(64, 64, 1), nn.MaxPool2d(2)

    def forward(self, x):
        x = self.stem(x).relu()
        x = x + self.left(x) * self.gate(x.mean((2, 3), keepdim=True)).sigmoid()
        return self.pool(torch.cat([x, self.right(x)], 1)).mean((2, 3))


def test_tracing_wires_sums_and_concatenations():
    graph = trace_model(Branches(), 16)
    assert [group.name for group in graph.groups] == ["image", "stem", "left", "right", "pool"]
    assert set(graph.links) == {(0, 1), (1, 2), (1, 3), (2, 3), (1, 4), (2, 4), (3, 4)}
    assert (graph.links[3, 4] == np.eye(96)[64:]).all()
    assert graph.links[1, 3].mean() == pytest.approx(0.84, abs=0.03)


def test_a_traced_network_has_the_graph_of_its_layout():
    space = Nb201().surrogate(SurrogateSize())
    row = np.full(6, 3)
    traced, literal = trace_model(space.module(row), 32).properties(), convert(space.layout(row), row).properties()
    assert traced["edges"] == pytest.approx(literal["edges"], rel=0.07)


def test_an_unsupported_layer_is_named_in_the_error(cli):
    with pytest.raises(InputError, match=r"layer 1 \(ChannelShuffle\)"):
        trace_model(nn.Sequential(nn.Conv2d(3, 8, 1), nn.ChannelShuffle(2)), 16)
    saved("nets.py", "from torch import nn\ndef small(): return nn.Sequential(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8))")
    assert cli("graph nets:small timm:resnet10t --no-graphml --out g").table.nodes[0] <= 11
