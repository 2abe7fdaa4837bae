from collections import Counter
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.stats import spearmanr
from support import read

import archfront
from archfront import InputError
from archfront.evolution.preselection.by_predictor import PredictorPreselector
from archfront.pruning.fitting import NetworkFitter
from archfront.pruning.timed.trainer import Trainer
from archfront.pruning.weight_source import TimmWeights

SIZES = {"population": 4, "budget": 60, "seeds": 2, "ablation": False, "figures": "none", "winners": 2}


@pytest.fixture(scope="module")
def options(tmp_path_factory, tiny_checkpoint):
    """The classes' colours overlap, so that networks differ in accuracy."""
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    for part, (channel, name) in product(("train", "test"), enumerate(["red", "green", "blue"])):
        (folder / part / name).mkdir(parents=True)
        for number in range(16):
            colour = rng.normal(100, 15, 3) + 50 * np.eye(3)[channel]
            pixels = rng.normal(colour, 30, (32, 32, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / part / name / f"{number}.png")
    space = {"space": "timm:test_efficientnet", "resolution": 64, "weights": tiny_checkpoint}
    return SIZES | space | {"data": folder, "objectives": "top1,macs", "selectors": ["nsga3", "astar"]}


def recorded(monkeypatch, owner, method):
    """Return a list that collects the first argument of each call of a method."""
    calls, original = [], getattr(owner, method)

    def recording(self, first, *others, **named):
        calls.append(first)
        return original(self, first, *others, **named)

    monkeypatch.setattr(owner, method, recording)
    return calls


@pytest.mark.slow
def test_selectors_on_images_share_their_work_and_give_the_papers_tables(options, monkeypatch):
    scored, fitted = recorded(monkeypatch, TimmWeights, "_search_top1"), recorded(monkeypatch, NetworkFitter, "fit")
    options = options | {"epochs": 1, "out": "out"}
    archfront.compare(**options | {"selectors": ["nsga3"]})
    result = archfront.compare(**options)

    trials, winners, iterations = result.trials, result.winners, result.iterations
    assert len(np.concatenate(scored)) == trials.arch.nunique() < len(trials)
    assert Counter(arch.text for arch in fitted) == dict.fromkeys(winners.arch, 1)

    assert iterations.groupby("selector").evaluations.apply(list).tolist() == [list(range(4, 61, 4))] * 2
    assert iterations[iterations.iteration == 15].hypervolume.tolist() == result.summary.hypervolume.tolist()
    assert iterations[iterations.iteration == 1].spearman.isna().all()
    assert iterations.spearman.notna().sum() > 14

    for (selector, seed), own in winners.groupby(["selector", "seed"]):
        run = trials[(trials.selector == selector) & (trials.seed == seed)].set_index("arch")
        assert own.top1_search.iloc[0] == pytest.approx(run.top1.max())
        assert own.macs.tolist() == run.macs[own.arch].tolist() == sorted(own.macs, reverse=True)
    assert (winners.latency_ms > 0).all()
    again = archfront.evaluate(winners[["arch"]][:1], data=options["data"], weights=options["weights"], epochs=1)
    assert again.top1[0] == winners.top1[0]
    assert r"Top-1 (\%)" in Path("out/winners.tex").read_text()
    assert "Winners at 2 objectives" in Path("out/report.html").read_text()

    assert archfront.compare(**options | {"winners": 0}).winners is None
    assert not list(Path("out").glob("winners.*"))


@pytest.mark.slow
def test_spearman_is_of_predictions_made_before_the_evaluation(options, monkeypatch):
    predicted, preselect = [], PredictorPreselector.preselect

    def recording(self, search, rng):
        genes = preselect(self, search, rng)
        predicted.append(self.expected(genes).values[:, 0])
        return genes

    monkeypatch.setattr(PredictorPreselector, "preselect", recording)
    result = archfront.compare(**options | {"selectors": ["nsga3"], "seeds": 1, "winners": 0})
    measured = result.trials.top1.to_numpy().reshape(15, 4)[1:]
    # One more generation is proposed after the run, to trace its memory.
    expected = [spearmanr(*pair).statistic for pair in zip(predicted[-15:-1], measured, strict=True)]
    assert result.iterations.spearman[1:].tolist() == pytest.approx(expected, nan_ok=True)


@pytest.mark.slow
def test_with_a_time_one_model_is_adapted_for_all_selectors(options, monkeypatch):
    started = recorded(monkeypatch, Trainer, "__init__")
    result = archfront.compare(**options, time="40s", out="out")
    (adapted,) = read("out/adapted/baselines.csv").arch
    trained = Counter(network.arch.text for network in started)
    assert set(trained.values()) == {1}
    assert set(trained) == {adapted, *result.winners.arch, *read("out/adapted/winners.csv").arch}
    assert result.winners.query("winner == 1").top1.min() > 60
    assert archfront.compare(**options, time="40s", out="out").winners.equals(result.winners)
    assert len(started) == len(trained)
    with pytest.raises(InputError, match="another problem, budget, population or time"):
        archfront.compare(**options, time="50s", out="out")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"objectives": "macs,params"}, "--winners needs --data, and top1"),
        ({"objectives": "macs,params,top1", "counts": "2,3", "time": "5m"}, "--time needs --data, and top1"),
        ({"time": "5m", "epochs": 2}, "--epochs does not go with --time"),
    ],
)
def test_what_needs_accuracy_or_a_time_is_refused_and_leaves_nothing(changes, message, options):
    with pytest.raises(InputError, match=message):
        archfront.compare(**options | changes, out="out")
    assert not list(Path().glob("out/[!.]*"))
