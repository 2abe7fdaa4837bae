import pytest
from stored_runs import estimated_run, train

from archfront.reports.explorer import Explorer
from archfront.reports.margins import margin_of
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
