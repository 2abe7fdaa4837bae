import json
import subprocess
import sys

import pytest
from stored_runs import CELLS, PETS, measure, pretrained_run, train, trained_run
from support import read

import archfront
from archfront.reports.cards import card
from archfront.reports.files import write_outputs
from archfront.reports.tables import winners_table
from archfront.reports.terminal import closing_lines


def test_a_card_has_each_class_and_the_confusion(tmp_path):
    run = trained_run(tmp_path)
    train(run, CELLS[0], wrong=1, images=3)
    answers = json.loads(json.dumps(card(run, CELLS[0])))["answers"]
    assert [tuple(row.values()) for row in answers["per_class"]] == [
        ("cat", 1, 0),
        ("dog", 1, 100),
        ("fox", 1, 100),
        ("owl", 0, None),
    ]
    assert answers["confusion"] == [[0, 1, 1], [1, 1, 1], [2, 2, 1]]
    run.results.trained[CELLS[0]].answers = None
    assert card(run, CELLS[0])["answers"] is None


def test_spreads_follow_the_other_columns_and_warn_of_noise(tmp_path):
    run = trained_run(tmp_path)
    assert list(winners_table(run).items())[-1] == ("latency_spread", [0.02] * 3)
    assert card(run, CELLS[0])["spreads"] == {"latency_measured": 0.02}
    assert "noisy" not in "".join(closing_lines(run))
    for arch in run.results.winners:
        measure(run, arch, 5, spread=0.3)
    assert "noisy: repeated timings of a winner differ by 30%" in "".join(closing_lines(run))


def test_the_answers_of_any_trained_network_from_python(tmp_path):
    run = trained_run(tmp_path)
    train(run, CELLS[450], wrong=0)
    run.results.trained[CELLS[399]].answers = None
    run.save()
    result = archfront.Result(tmp_path)
    confusion = result.confusion(winner=2)
    assert list(confusion.index) == list(confusion.columns) == PETS
    assert confusion.loc["cat"].tolist() == [42, 8, 0, 0]
    assert result.mistakes().predicted[:2].tolist() == ["dog", "fox"]
    assert result.mistakes(arch=CELLS[450]).file.empty
    assert result.baselines.top1.empty
    with pytest.raises(archfront.InputError, match="archfront evaluate"):
        result.confusion(winner=3)


def test_baselines_from_python_are_those_of_the_file(tmp_path):
    run = pretrained_run(tmp_path)
    run.save()
    write_outputs(run)
    baselines = archfront.Result(tmp_path).baselines
    assert baselines.equals(read(tmp_path / "baselines.csv"))
    assert baselines.iloc[1, :5].tolist() == ["big", 224, True, 90.5, 27]


def test_reports_import_no_torch():
    code = "import sys, archfront.reports.files, archfront.reports.terminal; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
