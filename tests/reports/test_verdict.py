from pathlib import Path

import numpy as np
import pytest
from stored_runs import CELLS, REFERENCES, add_unpruned, estimated_run, measure, pretrained_run, train, trained_run

from archfront.reports.baselines import baselines_table
from archfront.reports.margins import margin_of, paired_difference
from archfront.reports.summary import summary
from archfront.reports.terminal import closing_lines
from archfront.reports.verdict import class_findings, clearly_better, first_verdict, verdict
from archfront.store.records import Answers


def test_the_first_winner_meets_the_most_accurate_unpruned_model(tmp_path):
    assert first_verdict(pretrained_run(tmp_path)) == (
        "Winner 1 is 3.0 times as fast as the most accurate unpruned model (fine-tuned big at 224 px), with no clear "
        "difference in accuracy: 9 against 27 ms, and 90.0% against 90.5% on 200 test images "
        "(-0.5 ± 1.7 points at 95% confidence). "
        "Always answering cat scores 25.0%. "
        "With each class counting the same, guessing scores 25.0% and the network 90.0%."
    )


@pytest.mark.parametrize(
    ("limits", "words"),
    [
        (
            {"latency": 10},
            "takes 3.0 times as long as the most accurate unpruned model within the limits (frozen small",
        ),
        ({"latency": 2}, "as long as the fastest unpruned model (frozen small at 96 px), and is more accurate"),
        ({"latency": 30}, "as fast as the most accurate unpruned model (fine-tuned big"),
    ],
)
def test_limits_decide_the_rival(tmp_path, limits, words):
    assert words in first_verdict(pretrained_run(tmp_path, max=limits))


def test_a_cheaper_winner_meets_the_best_model_that_is_no_slower(tmp_path):
    run = pretrained_run(tmp_path)
    second, third = (verdict(run, arch) for arch in run.results.winners[1:])
    assert "that is no slower (frozen small at 96 px), and is more accurate: 3.5 against 3 ms" in second
    assert "2.5 times as fast as the fastest unpruned model (frozen small at 96 px), and is less accurate" in third


def test_an_unpruned_model_that_wins_is_called_that(tmp_path):
    run = pretrained_run(tmp_path)
    add_unpruned(run, run.results.winners[0], 9, 2, model="best")
    train(run, run.results.winners[0], 2)
    assert first_verdict(run).startswith("Winner 1 is itself the most accurate unpruned model (frozen best at 224 px)")


def test_a_difference_within_the_spread_is_none(tmp_path):
    run = pretrained_run(tmp_path)
    measure(run, run.results.winners[0], 23, spread=0.2)
    assert "is about as fast as" in first_verdict(run)


def test_times_from_two_devices_are_not_compared(tmp_path):
    run = pretrained_run(tmp_path)
    run.results.timed = {run.results.winners[0]: {"latency": 500}}
    assert "9 against 27 ms" in first_verdict(run)
    assert baselines_table(run)["latency_measured"] == [27, 27, 3]


@pytest.mark.parametrize("other", [{"data": "/other"}, {"images": 100}])
def test_accuracies_from_two_tests_are_not_compared(tmp_path, other):
    run = pretrained_run(tmp_path)
    train(run, run.results.winners[0], 0, **other)
    assert first_verdict(run) is None


def test_only_a_clear_lead_on_the_same_images_beats_a_network(tmp_path):
    run = trained_run(tmp_path)
    train(run, CELLS[1], 29)
    train(run, CELLS[2], 0, data="/other")
    assert clearly_better(run, CELLS[200]) == [CELLS[0]]


def test_an_estimate_is_called_one(tmp_path):
    run = estimated_run(tmp_path)
    assert first_verdict(run) == (
        "Winner 1 takes 2.2 times as long as timm's mobilenetv2_100, and is estimated to be more accurate once it has "
        "trained weights: 9 against 4 ms, and an estimated ImageNet top-1 of 80.0% against a published 73.0%."
    )
    assert "as fast as timm's mobilenetv2_100, and is estimated to be less accurate" in verdict(run, CELLS[399])


def test_only_imagenet_is_set_against_published_figures(tmp_path):
    assert "cannot say which is more accurate" in first_verdict(estimated_run(tmp_path / "a", predictor="/own.json"))
    run = trained_run(tmp_path / "b")
    run.results.baselines = REFERENCES
    assert "cannot say which is more accurate" in first_verdict(run)
    train(run, CELLS[0], 12_500, 50_000, [f"n{number:08}" for number in range(1000)])
    assert "an ImageNet top-1 of 75.0% against a published 73.0%." in first_verdict(run)


@pytest.mark.parametrize(("images", "gained", "lost"), [(12, 0.3, 0.02), (40, 0.02, 0.02), (300, 0.1, 0.05)])
def test_the_margin_covers_the_true_difference(images, gained, lost):
    draws = np.random.default_rng(0).choice(3, (1000, images), p=[gained, lost, 1 - gained - lost])
    leads, margins = np.array([paired_difference(draw != 1, draw != 0, len(draw)) for draw in draws]).T
    assert np.mean(abs(leads - 100 * (gained - lost)) <= margins) >= 0.94
    assert margins.mean() < 4 * leads.std()


def test_timings_that_are_too_noisy_give_no_ratio(tmp_path):
    run = pretrained_run(tmp_path)
    measure(run, run.results.winners[0], 3.3, spread=1.73)
    assert "too noisy to tell" in first_verdict(run)
    assert "times as fast" not in first_verdict(run)


@pytest.mark.parametrize(
    "answer", [lambda label, row: 0, lambda label, row: (label + row // 4) % 4], ids=["one", "any"]
)
def test_a_winner_at_chance_is_called_a_failure(tmp_path, answer):
    run = pretrained_run(tmp_path)
    answers = run.results.trained[run.results.winners[0]].answers
    answers.predicted = [answer(label, row) for row, label in enumerate(answers.labels)]
    assert first_verdict(run).startswith("Winner 1 has failed")
    assert "fast" not in first_verdict(run)


def test_a_verdict_names_the_largest_class_a_missed_one_and_a_required_recall():
    run = pretrained_run(Path("run"), min={"recall:dog": 90, "recall:cat": 90})
    arch = run.results.winners[0]
    answers = Answers(labels=[0] * 180 + [1] * 20, predicted=[0] * 196 + [1] * 4, mistakes=[])
    run.results.trained[arch].answers = answers
    assert class_findings(run, run.results.trained[arch]) == [
        "Always answering cat scores 90.0%. "
        "With each class counting the same, guessing scores 50.0% and the network 60.0%.",
        "It misses most test images of dog (4 of 20 found).",
        "The recall of 90% asked for cat is met on the test images (180 of 180 found).",
        "The recall of 90% asked for dog is NOT met on the test images (4 of 20 found).",
    ]


@pytest.mark.parametrize(("objects", "number"), [(None, 1), (1000, 1), (12, 2), (3, 3)])
def test_the_recommended_winner_is_the_fastest_within_the_searchs_noise(objects, number):
    """The search gave them 80%, 70% and 60%."""
    run = trained_run(Path("run"))
    run.plan.columns[0] = run.plan.columns[0].model_copy(update={"objects": objects})
    assert summary(run)["recommended"] == number
    assert closing_lines(run)[0].endswith(f"export run --winner {number}") == bool(objects)


def test_margins_count_objects():
    assert margin_of(80, 50) > 1.9 * margin_of(80, 200)
    own, other = np.arange(200) > 20, np.arange(200) > 40
    assert paired_difference(own, other, 50)[1] == pytest.approx(2 * paired_difference(own, other, 200)[1], rel=0.03)
