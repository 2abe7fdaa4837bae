from pathlib import Path

import numpy as np
import pytest
from stored_runs import CELLS, estimated_run, searched
from support import DARTS_V2

import archfront
from archfront.problem.options import Limits
from archfront.pruning.imagenet_space import PretrainedImageNet
from archfront.pruning.winners import pick_by_cost_ratio, spread_by_gain
from archfront.reports.explorer import Explorer
from archfront.spaces.darts import Darts
from archfront.spaces.nb201 import Nb201
from archfront.store.correction import corrected
from archfront.store.run import StoredRun
from archfront.winners import selection
from archfront.winners.lookup import best_within


def picked_latencies(latencies, top1):
    run = searched(Path(f"run-{len(list(Path().iterdir()))}"), archs=CELLS[: len(latencies)], data="/photos")
    run.plan.classes, run.trials.values[:] = 10, np.column_stack([top1, latencies])
    return latencies[pick_by_cost_ratio(run, np.arange(len(latencies)), 5)].tolist()


def test_winners_step_down_by_equal_ratios_to_the_last_useful_network():
    halvings = np.arange(0, 10, 0.25)
    # 85% of the lead over chance is a top-1 of 78, which is four halvings down.
    assert picked_latencies(16 / 2**halvings, 90 - 2.99 * halvings) == pytest.approx([16, 8, 4, 2, 1])


def test_a_bunched_front_gives_no_twins():
    latencies = np.array([4, 3.99, 3.98, 2, 1.99, 1.98, 0.5])
    assert picked_latencies(latencies, np.linspace(90, 89, 7)) == [4, 2, 0.5]


def test_a_disconnected_cell_is_never_picked():
    space = Nb201()
    cells = space.texts(np.array([[3, 0, 3, 0, 0, 0], [0, 0, 0, 2, 0, 0], [0, 0, 0, 1, 0, 0], [0] * 6]))
    table = archfront.score(cells, objectives="macs").assign(merit=[4, 3, 1, 2])[["arch", "merit"]]
    result = archfront.search(table=table, objectives="merit,macs", maximize="merit", winners=0)
    run = StoredRun(result.folder)
    assert cells[2] not in set(result.front.arch)
    assert (
        selection.select_timed(run, run.feasible, 5, run.goal, lambda _: None, space, selection.pick_evenly)
        == cells[1:3]
    )


def test_a_darts_winner_has_convolutions_on_half_its_normal_cell():
    space = Darts()
    result = archfront.search(space="darts", objectives="avg_deg,macs", budget=600, winners=0)
    run = StoredRun(result.folder)
    winners = selection.select_timed(run, run.feasible, 5, run.goal, lambda _: None, space, selection.pick_evenly)
    assert min(arch.partition("reduce")[0].count("conv") for arch in result.front.arch) < 4
    assert len(winners) > 2
    assert min(arch.partition("reduce")[0].count("conv") for arch in winners) >= 4
    assert space.viability(space.parse_all([DARTS_V2])) == [1]


def picks_beside_stock(count, *networks):
    top1, costs, is_stock = map(np.array, zip(*networks, strict=True))
    return [networks[place] for place in spread_by_gain(top1, costs, 0.5 * ~is_stock, count)]


def test_a_stock_model_wins_unless_it_is_clearly_beaten():
    stock, slightly_better, better = (80.0, 8.0, True), (80.4, 11.0, False), (81.0, 11.0, False)
    assert picks_beside_stock(1, stock, slightly_better) == [stock]
    assert picks_beside_stock(1, stock, better) == [better]


def test_a_pruned_network_needs_a_larger_lead_than_a_resized_one():
    space, whole = PretrainedImageNet(), "4s,4,4,4s,4s,4s,4s,4s,4s,4s,4s,4,4"
    texts = [f"160:{whole}:stock", f"192:{whole}:c85", "192:4,4,4,4,4s,0,4s,4s,4s,4s,3,4,4:c95"]
    min_gain = space.search_guide().min_gain(space.parse_all([f"mobilenetv3_small_100@{text}" for text in texts]))
    assert spread_by_gain(np.array([67.9, 69.0, 71.1]), np.array([1.2, 1.6, 1.4]), min_gain, 3) == [1, 0]


def test_each_band_of_costs_gives_the_network_that_gains_most_on_the_stock_models():
    stock = [(80.0, 8.0, True), (76.0, 3.0, True), (72.0, 2.0, True), (70.0, 1.0, True)]
    between, nearly_as_slow_as_a_better_one = (75.0, 2.5, False), (75.9, 2.9, False)
    assert picks_beside_stock(3, *stock, between, nearly_as_slow_as_a_better_one) == [stock[0], between, stock[3]]


def test_empty_bands_give_their_places_to_other_networks():
    networks = [(80.0, 8.0, True), (79.0, 7.5, False), (78.0, 7.0, False), (70.0, 1.0, True)]
    assert picks_beside_stock(4, *networks) == picks_beside_stock(9, *networks) == networks


@pytest.mark.parametrize(("by", "best"), [(None, "top1_pred"), ("avg_deg", "avg_deg")])
def test_the_first_winner_is_the_best_guess_at_accuracy_wherever_that_is_listed(by, best):
    result = archfront.search(objectives="macs,avg_deg,top1_pred", by=by, budget=200, winners=0)
    run = StoredRun(result.folder)
    (first,) = selection.pick_evenly(run, run.feasible, 1)
    assert (result.summary["winners_by"], result.trials[best][first]) == (best, result.trials[best].max())


def test_a_budget_cannot_loosen_the_runs_own_limit():
    run, space = searched(Path("run"), max={"latency": 4}), Nb201()
    loose = Limits(max={"latency": 7})
    arch = best_within(run, loose, lambda _: None, space, trained_only=False)
    assert 3.9 < run.figures(arch)["latency"] <= 4


def test_timed_networks_correct_the_predictions_around_them():
    predicted = np.array([0, 1, 2, 4, 8, 16, np.nan])
    np.testing.assert_allclose(corrected(predicted, {2: 3, 4: 8}), [0, 1.5, 3, 5, 8, 16, np.nan])


def test_a_budget_that_rejects_a_timed_winner_takes_no_larger_network():
    run = estimated_run(Path("run"))
    arch = best_within(run, Limits(max={"latency": 3.4}), lambda _: None, Nb201(), trained_only=False)
    assert 2.6 < run.figures(arch)["latency"] < run.figures(run.results.winners[1])["latency"]


def test_the_page_and_export_break_a_tie_alike():
    run = searched(Path("run"), archs=CELLS[:4])
    run.trials.values[:] = [[80, 4], [80, 3], [80, 3], [70, 1]]
    arch = best_within(run, Limits(max={"latency": 5}), lambda _: None, Nb201(), trained_only=False)
    assert arch == Explorer(run).data()["networks"][0]["arch"] == CELLS[1]
