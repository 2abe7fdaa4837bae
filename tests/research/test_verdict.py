import numpy as np
import pytest

from archfront.research.statistics import kendall
from archfront.research.validation_verdict import against_params, verdict_lines


def test_better_worse_and_undecided_verdicts():
    rng = np.random.default_rng(0)
    accuracy, noise = rng.normal(size=(2, 200))
    params = accuracy + noise
    scores = {"backwards": -accuracy, "flat": 0 * noise, "twin": 2 * params, "sharp": accuracy + noise / 4}
    contrasts = against_params(scores | {"params": params}, accuracy)
    assert [contrast.verdict for contrast in contrasts] == ["worse", "worse", "undecided", "better"]
    baseline = kendall(params, accuracy)
    assert contrasts[0].gain.value == pytest.approx(-1 - baseline.value)
    lines = verdict_lines(contrasts, baseline, 200)
    assert lines[1].startswith("sharp is better")
    assert "check its direction" in lines[-2]
    assert lines[-1] == "Verdict: sharp beats counting parameters."
    assert verdict_lines(contrasts[:2], baseline, 200)[-1] == "Verdict: counting parameters beats every score."
    assert "no score is shown" in verdict_lines(contrasts[:3], baseline, 200)[-1]


@pytest.mark.slow
@pytest.mark.parametrize("networks", [20, 150])
def test_an_equally_good_score_is_rarely_called_better_or_worse(networks):
    rng, decided = np.random.default_rng(0), 0
    for _ in range(120):
        accuracy, shared, first, second = rng.normal(size=(4, networks))
        scores = {"score": accuracy + shared + first / 2, "params": accuracy + shared + second / 2}
        decided += against_params(scores, accuracy)[0].verdict != "undecided"
    assert decided <= 11
