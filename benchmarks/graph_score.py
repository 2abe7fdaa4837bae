"""Measure what each term of graph_score adds, on rows held out from its design."""

import numpy as np
import pandas as pd
from common import check, data_file, finish, measured_subnets
from scipy.stats import kendalltau

import archfront
from archfront.nasgraph.expected import expected_graph
from archfront.nasgraph.score import score_terms
from archfront.spaces.catalogue import SPACES
from archfront.spaces.space import SurrogateSize


def unseen_half(name, archs, accuracy):
    """Return the half of the distinct architectures that was not used to design the scores."""
    space = SPACES[name]()
    rows = np.unique([space.parse(arch) for arch in archs], axis=0, return_index=True)[1]
    rows = rows[np.random.default_rng(0).permutation(len(rows))[len(rows) // 2 :]]
    return name, archs.iloc[rows], accuracy.iloc[rows]


def unseen_darts():
    table = pd.read_csv(data_file("darts/DARTS_archs_CIFAR10.csv"), header=None)
    return unseen_half("darts", table[0], table[1])


def tables():
    for name, title in (
        ("cifar10", "CIFAR-10 (design)"),
        ("cifar100", "CIFAR-100"),
        ("ImageNet16-120", "ImageNet16-120"),
    ):
        table = pd.read_csv(data_file(f"nb201/nasbench201_{name}.csv"))
        yield f"NAS-Bench-201, {title}", ("nb201", table["arch str"], table["test accuracy"])
    subnets = measured_subnets()
    yield "OFA, 224 px", unseen_half("ofa", subnets.arch, subnets.top1)
    yield "DARTS", unseen_darts()
    micro = pd.read_csv(data_file("transnas/micro.csv"))
    for task in micro.columns[1:]:
        yield f"TransNAS, {task}", unseen_half("transnas", micro.arch, micro[task])


def taus(name, archs, accuracy):
    scores = archfront.score(archs, objectives="params,avg_deg,graph_score")
    space = SPACES[name]().surrogate(SurrogateSize())
    genes = np.array([space.parse(arch) for arch in archs])
    capacity, path, pooling, _ = space.by_layout(
        lambda layout, rows: np.transpose(score_terms(expected_graph(layout, 0), rows)), genes
    ).T
    steps = {
        "capacity": capacity,
        "+ path": np.sqrt(capacity * path),
        "+ pooling": np.sqrt(capacity * path) * np.exp(-pooling),
    }
    columns = {"params": scores.params, "avg_deg": scores.avg_deg, **steps, "graph_score": scores.graph_score}
    return {label: kendalltau(np.round(values, 9), accuracy).statistic for label, values in columns.items()}


if __name__ == "__main__":
    result = pd.DataFrame({title: taus(*rows) for title, rows in tables()}).T
    print(result.round(3).to_string())
    check("graph_score on CIFAR-100: τ", result.graph_score["NAS-Bench-201, CIFAR-100"], at_least=0.7)
    finish()
