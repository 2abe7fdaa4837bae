import numpy as np
import pytest
from scipy.stats import spearmanr

from archfront.evolution.goal import Goal, concatenated
from archfront.evolution.hypervolume import hypervolume
from archfront.evolution.loop import Search, survivors
from archfront.evolution.preselection.by_hypervolume import HypervolumePreselector
from archfront.evolution.preselection.by_predictor import EhviPreselector
from archfront.evolution.preselection.ehvi import CheapColumns, ExpectedHypervolumeImprovement
from archfront.evolution.preselection.gaussian_processes import MixtureKernelGP, shared_kernel_predict
from archfront.evolution.preselection.regressors import REGRESSORS
from archfront.evolution.selectors.greedy_hypervolume import greedy_hypervolume, greedy_picks
from archfront.evolution.variation import CategoricalVariation
from archfront.runs.strategy import Strategy
from archfront.spaces.ofa import Ofa
from archfront.tables.architectures import read_architectures


def searched(genes, budget, goal, preselector=None):
    def evaluate(rows, _generation):
        return goal.batch(rows, np.column_stack([rows.sum(axis=1), rows[:, 0]]).astype(float))

    search = Search(CategoricalVariation([range(3)] * genes), greedy_hypervolume, 10, seed=0, preselector=preselector)
    return concatenated(list(search.run(evaluate, budget)))


@pytest.mark.parametrize(("genes", "budget", "evaluated"), [(12, 95, 95), (4, 1000, 81), (12, 3, 3)])
def test_the_budget_counts_distinct_points(genes, budget, evaluated):
    found = searched(genes, budget, Goal([1, -1]), HypervolumePreselector(Goal([1, -1]))).genes
    assert len(found) == len(np.unique(found, axis=0)) == evaluated


def test_a_search_reaches_a_small_feasible_region():
    found = searched(20, 600, Goal([1], lowest=[37, -np.inf]))
    assert found.values[found.violation == 0, 0].min() == 37


def test_preselection_finds_better_points_on_the_same_budget():
    goal = Goal([1])
    assert searched(40, 150, goal, HypervolumePreselector(goal)).costs.min() < searched(40, 150, goal).costs.min() - 3


def test_a_long_search_fits_its_model_only_in_some_generations(monkeypatch):
    fits = []
    monkeypatch.setattr("archfront.evolution.preselection.by_hypervolume.UCB_ALWAYS_UNTIL", 50)
    monkeypatch.setattr("archfront.evolution.preselection.by_hypervolume.EHVI_UNTIL", 10)
    monkeypatch.setattr("archfront.evolution.preselection.by_hypervolume.SEQUENTIAL_UNTIL", 0)
    monkeypatch.setattr("archfront.evolution.preselection.by_hypervolume.MIN_INITIAL_SIZE", 10)
    monkeypatch.setattr(
        "archfront.evolution.preselection.by_hypervolume.shared_kernel_predict",
        lambda *arguments: fits.append(1) or shared_kernel_predict(*arguments),
    )
    assert len(searched(40, 200, Goal([1, -1]), HypervolumePreselector(Goal([1, -1]))).genes) == 200
    assert len(fits) == len([1, 2, 3, 4, 5, 12])


def test_each_greedy_pick_has_the_largest_contribution():
    rng = np.random.default_rng(0)
    for _ in range(20):
        volumes, covered = rng.random((200, 30), dtype=np.float32), 0
        for pick in greedy_picks(volumes, 10):
            gains = np.maximum(volumes - covered, 0).sum(axis=0)
            assert gains[pick] == pytest.approx(gains.max(), abs=1e-3)
            covered = np.maximum(covered, volumes[:, [pick]])


def test_warping_makes_predictions_robust_to_outliers(monkeypatch):
    rng = np.random.default_rng(0)
    features = rng.integers(2, size=(300, 10)).astype(float)
    costs = features @ rng.random(10) + 30 * features[:, :4].all(axis=1)
    median, optimistic = shared_kernel_predict(features[:200], costs[:200, None], features[200:])
    assert (optimistic < median).all()
    monkeypatch.setattr("archfront.evolution.preselection.gaussian_processes.SHARED_OFFSETS", np.full((1, 1, 1), 30))
    unwarped = shared_kernel_predict(features[:200], costs[:200, None], features[200:])[0]
    assert spearmanr(median[:, 0], costs[200:]).statistic > spearmanr(unwarped[:, 0], costs[200:]).statistic + 0.2


@pytest.mark.parametrize("name", REGRESSORS)
def test_predictors_rank_ofa_from_100_measurements(data, name):
    file = read_architectures(data / "ofa/mbnv3w10_evonsga2_acc_macs.csv")
    genes, rows = np.unique(file.genes(Ofa()), axis=0, return_index=True)
    features, top1 = (
        Strategy(Ofa()).surrogate_features(name)(genes),
        file.table.numbers(file.accuracy_column(None))[rows],
    )
    fitted, left_out = np.split(np.random.default_rng(0).permutation(len(genes)), [100])
    assert (
        spearmanr(REGRESSORS[name](features[fitted], top1[fitted])(features[left_out]), top1[left_out]).statistic
        >= 0.95
    )


def test_generations_grow_to_the_populations_size():
    goal, variation = Goal([1, -1]), CategoricalVariation([range(3)] * 12)
    search = Search(variation, greedy_hypervolume, 100, seed=0, preselector=HypervolumePreselector(goal))
    batches = search.run(lambda rows, _: goal.batch(rows, rows[:, :2] + rows[:, 2:4] / 3), 500)
    assert [len(batch.genes) for batch in batches] == [33, *[1] * 17, 20, 23, 31, 41, 55, 73, 97, 100, 10]


@pytest.mark.parametrize(("is_learnable", "expected"), [(True, True), (False, False)])
def test_ehvi_goes_on_only_while_its_trials_extend_the_front(monkeypatch, is_learnable, expected):
    goal, rng, used_at = Goal([1, -1]), np.random.default_rng(0), []
    weights, best = rng.random(12), ExpectedHypervolumeImprovement.best
    monkeypatch.setattr(
        ExpectedHypervolumeImprovement,
        "best",
        lambda self, count: used_at.append(len(self.search.known)) or best(self, count),
    )

    def evaluate(genes, _):
        return goal.batch(genes, (genes @ weights)[:, None] * [1, 1] if is_learnable else rng.random((len(genes), 2)))

    search = Search(
        CategoricalVariation([range(3)] * 12), greedy_hypervolume, 20, 0, None, HypervolumePreselector(goal)
    )
    list(search.run(evaluate, 80))
    assert min(used_at) == 12
    assert (max(used_at) >= 50) == expected


def test_leave_one_out_equals_the_prediction_without_that_point():
    rng, variation = np.random.default_rng(0), CategoricalVariation([range(4)] * 5)
    genes = np.unique(variation.sample(40, rng), axis=0)
    model = MixtureKernelGP(variation, genes, genes.sum(axis=1, keepdims=True) + rng.random((len(genes), 1)))
    factor = model.factors[model.mixture[0]]
    kernel = factor @ factor.T
    warped = model.means + kernel[0, 1:] @ np.linalg.solve(kernel[1:, 1:], model.targets[1:])
    assert model.leave_one_out(np.zeros(1))[0, 0] == pytest.approx(
        model.best + model.span * (np.exp(warped) - model.offsets)
    )


def test_ehvi_respects_a_cheap_limit_and_improves_the_expensive_objective():
    goal, weights = Goal([-1], highest=[np.inf, 10]), np.linspace(0, 1, 10)

    def values(genes):
        return np.column_stack([genes @ weights, genes.sum(axis=1)])

    preselector = EhviPreselector(
        goal, CheapColumns(lambda genes: values(genes) * [0, 1], [0], lambda genes: genes[:, :0])
    )
    search = Search(CategoricalVariation([range(3)] * 10), greedy_hypervolume, 12, seed=0, preselector=preselector)
    later = concatenated(list(search.run(lambda genes, _: goal.batch(genes, values(genes)), 72))[1:])
    assert not later.violation.any()
    assert later.values[:, 0].max() > 0.95 * 2 * weights[5:].sum()


def test_restricted_mating_pairs_parents_of_similar_cost():
    parents, rng = np.repeat([[0], [1]], 10, axis=0) * np.ones(40, dtype=int), np.random.default_rng(0)
    children = CategoricalVariation([range(2)] * 40).near_offspring(parents, parents[:, :1].astype(float), 100, rng)
    assert (np.abs(children.mean(axis=1) - 0.5) > 0.35).all()


def test_violation_is_relative_to_each_bound():
    goal = Goal([1], lowest=[-np.inf, 10], highest=[200, np.inf])
    assert goal.violation(np.array([[100, 10], [300, 10], [300, 8], [np.nan, 10]])).tolist() == [0, 0.5, 0.7, np.inf]


def test_survivors_are_the_best_feasible_points_and_then_the_least_infeasible():
    values = np.array([[9.0, 1], [0, 7], [5, 1], [1, 3], [4, 1]])
    pool = Goal([1], highest=[np.inf, 2]).batch(np.arange(5)[:, None], values)
    assert sorted(survivors(pool, greedy_hypervolume, 2)) == [2, 4]
    assert sorted(survivors(pool, greedy_hypervolume, 4)) == [0, 2, 3, 4]


def test_ucb_preselection_finds_a_better_front_on_the_same_budget(monkeypatch):
    monkeypatch.setattr("archfront.evolution.preselection.by_hypervolume.EHVI_UNTIL", 10)
    monkeypatch.setattr("archfront.evolution.preselection.by_hypervolume.SEQUENTIAL_UNTIL", 0)
    goal, weights = Goal([1, 1]), np.random.default_rng(0).normal(size=(20, 2))

    def volume(preselector, seed):
        search = Search(CategoricalVariation([range(3)] * 20), greedy_hypervolume, 10, seed, None, preselector)
        found = concatenated(list(search.run(lambda genes, _: goal.batch(genes, (genes - 1) @ weights), 120)))
        return hypervolume(found.costs, 0).value

    assert np.mean([volume(HypervolumePreselector(goal), seed) / volume(None, seed) for seed in range(6)]) > 1.1
