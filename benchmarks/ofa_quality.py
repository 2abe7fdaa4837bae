"""Measure the accuracy of the OFA subnets that searches pick, and how well predictors learn from 100 subnets."""

import json
import tempfile

import numpy as np
import pandas as pd
from common import check, finish, measured_subnets
from scipy.stats import spearmanr
from sklearn.kernel_ridge import KernelRidge

import archfront
from archfront.evolution.preselection.regressors import DEFAULT_REGRESSOR, REGRESSORS
from archfront.runs.strategy import Strategy
from archfront.spaces.ofa import Ofa

BUDGETS = np.array([180, 220, 260, 300, 350, 420]) * 1e6
SEEDS = range(5)


def layer_features(archs):
    """Return five binary features for each layer: active, k > 3, k > 5, e > 3, e > 4."""
    rows = []
    for fields in map(json.loads, archs):
        active = np.arange(20) % 4 < np.repeat(fields["d"], 4)
        kernels, expansions = np.array(fields["ks"]), np.array(fields["e"])
        rows.append((active & np.array([active, kernels > 3, kernels > 5, expansions > 3, expansions > 4])).ravel())
    return np.array(rows, dtype=float)


def shortfall(measured: pd.DataFrame, objectives: str | None, quality: str) -> float:
    """Return the mean top-1 gap to the best measured subnet under each MAC budget, by a model that no search sees."""
    oracle = KernelRidge(kernel="poly", degree=3, gamma=0.005, alpha=0.01).fit(
        layer_features(measured.arch), measured.top1 - 75
    )
    best, gaps = [measured.top1[measured.macs <= budget].max() for budget in BUDGETS], []
    for seed in SEEDS:
        with tempfile.TemporaryDirectory() as folder:
            front = archfront.search(objectives=objectives, resolution=224, winners=0, seed=seed, out=folder).front
        picks = [front.arch[front[quality][front.macs <= budget].idxmax()] for budget in BUDGETS]
        gaps.append(np.mean(best - (oracle.predict(layer_features(picks)) + 75)))
    print(f"{objectives or 'default'}, by seed:", np.round(gaps, 2))
    return float(np.mean(gaps))


def predictors(measured: pd.DataFrame) -> None:
    features = Strategy(Ofa()).surrogate_features(DEFAULT_REGRESSOR)(Ofa().parse_all(measured.arch))
    top1 = measured.top1.to_numpy()
    splits = [np.split(np.random.default_rng(seed).permutation(len(top1)), [100]) for seed in range(20)]
    means = {}
    for name, fit in REGRESSORS.items():
        means[name] = np.mean(
            [spearmanr(fit(features[train], top1[train])(features[test]), top1[test])[0] for train, test in splits]
        )
        check(f"{name}: Spearman from 100 networks", means[name], at_least=0.95)
    check("the default's lead over the best", means[DEFAULT_REGRESSOR] - max(means.values()), at_least=0)


if __name__ == "__main__":
    subnets = measured_subnets()
    predictors(subnets)
    check("default search: mean shortfall", shortfall(subnets, None, "top1_pred"), at_most=0.2)
    check("graph_score: mean shortfall", shortfall(subnets, "graph_score,macs", "graph_score"), at_most=0.5)
    print(f"avg_deg: mean shortfall {shortfall(subnets, 'avg_deg,macs', 'avg_deg'):.2f}")
    finish()
