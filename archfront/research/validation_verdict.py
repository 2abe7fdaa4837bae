"""Test whether each score ranks trained networks better than their parameter count does."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import stats

from archfront.objectives.objective import Values
from archfront.research.statistics import CONFIDENCE, Estimate, kendall

JACKKNIFE_GROUPS = 50


class Contrast(NamedTuple):
    """One score's Kendall τ with accuracy, compared with that of the parameter count."""

    score: str
    kendall: Estimate
    gain: Estimate
    """The score's τ minus that of `params`."""

    @property
    def verdict(self) -> str:
        if self.gain.low > 0:
            return "better"
        return "worse" if self.gain.high < 0 else "undecided"


def against_params(scores: Mapping[str, Values], accuracy: Values) -> list[Contrast]:
    """Compare every other score with `scores["params"]`.

    Both τ come from the same networks, so the interval of their difference comes from a grouped jackknife.
    """
    count = min(JACKKNIFE_GROUPS, len(accuracy))
    groups = np.random.default_rng(0).permutation(len(accuracy)) % count
    # All the networks, and then all but each group in turn.
    samples = [np.full(len(accuracy), True), *(groups != group for group in range(count))]
    # A score that never varies counts as no correlation.
    taus = {
        name: np.nan_to_num([kendall(values[rows], accuracy[rows]).value for rows in samples])
        for name, values in scores.items()
    }
    factor = stats.t.ppf((1 + CONFIDENCE) / 2, count - 1) * np.sqrt(count - 1)
    contrasts, baseline = [], taus.pop("params")
    for name, score_taus in taus.items():
        gains = score_taus - baseline
        gain, margin = float(gains[0]), float(factor * gains[1:].std())
        contrasts.append(Contrast(name, kendall(scores[name], accuracy), Estimate(gain, gain - margin, gain + margin)))
    return contrasts


def verdict_lines(contrasts: list[Contrast], params: Estimate, networks: int) -> list[str]:
    """Describe the contrasts in sentences: the baseline, each score from the best down, and the conclusion."""
    lines = [f"Counting parameters has {_tau(params)} on these {networks:,} networks. Intervals are {CONFIDENCE:.0%}."]
    ranked = sorted(contrasts, key=lambda contrast: -contrast.gain.value)
    for contrast in ranked:
        outcome = "cannot be told from it" if contrast.verdict == "undecided" else f"is {contrast.verdict}"
        difference = "{:+.3f} [{:+.3f}, {:+.3f}]".format(*contrast.gain)
        backwards = " It ranks backwards, so check its direction." if contrast.kendall.high < 0 else ""
        lines.append(f"{contrast.score} {outcome}: {_tau(contrast.kendall)}, a difference of {difference}.{backwards}")
    if better := [contrast.score for contrast in ranked if contrast.verdict == "better"]:
        return [*lines, f"Verdict: {', '.join(better)} {'beats' if len(better) == 1 else 'beat'} counting parameters."]
    if all(contrast.verdict == "worse" for contrast in ranked):
        return [*lines, "Verdict: counting parameters beats every score."]
    return [*lines, "Verdict: no score is shown to beat counting parameters."]


def _tau(estimate: Estimate) -> str:
    return "no τ, since nothing varies" if np.isnan(estimate.value) else "τ {:.3f} [{:.3f}, {:.3f}]".format(*estimate)
