from pathlib import Path

import pytest
from stored_runs import estimated_run, train, trained_run

from archfront.reports.explorer import Explorer
from archfront.reports.margins import is_within_noise, margin_of
from archfront.reports.summary import summary
from archfront.reports.tables import winners_table
from archfront.reports.terminal import closing_lines


@pytest.mark.parametrize(
    ("start", "estimate"), [(None, 80), ("/ofa/w1.0", 80), ("timm:mobilenetv3_large_100", None), ("none", None)]
)
def test_the_estimate_stands_only_beside_weights_from_ofas_supernet(tmp_path, start, estimate):
    run = estimated_run(tmp_path / "run")
    train(run, first := run.results.winners[0], wrong=100)
    run.results.trained[first].started_from = start
    assert winners_table(run)["top1_pred"][::2] == [estimate, 60]
    explorer = Explorer(run)
    assert explorer.data()["networks"][0]["values"][list(explorer.measures).index("top1_pred")] == estimate


def test_untrained_winners_end_with_what_to_do_next(tmp_path):
    run = estimated_run(tmp_path / "run")
    *_, untrained, command = closing_lines(run)
    assert "untrained" in untrained
    assert f"archfront evaluate {run.folder} --data" in command
    train(run, run.results.winners[0], wrong=100)
    assert "archfront evaluate" not in "".join(closing_lines(run))


def test_a_margin_covers_wilsons_interval():
    # By its formula 81 of 263 gives 25.53 to 36.62%, and 0 of 20 gives 0 to 16.11%.
    assert margin_of(100 * 81 / 263, 263) == pytest.approx(36.62 - 100 * 81 / 263, abs=0.01)
    assert [margin_of(0, 20), margin_of(100, 20)] == pytest.approx([16.11] * 2, abs=0.01)


@pytest.mark.parametrize(
    ("top1", "best", "objects", "is_within"),
    [(85, 97, 5, True), (85, 100, 5, True), (80, 100, 5, False), (79, 80, 1000, True), (78.5, 80, 1000, False)],
)
def test_a_lead_on_a_few_objects_is_noise_even_if_all_are_right(top1, best, objects, is_within):
    assert is_within_noise(top1, best, objects) == is_within


def test_the_measured_hypervolume_is_of_test_accuracy_and_measured_latency():
    # Errors of 0.1, 0.15 and 0.3 at 0.9, 0.35 and 0.12 of the latency's scale, against 1.1.
    expected = (1.1 - 0.9) * 1.0 + (0.9 - 0.35) * 0.95 + (0.35 - 0.12) * 0.8
    assert summary(trained_run(Path("run")))["measured_hypervolume"] == pytest.approx(expected)
