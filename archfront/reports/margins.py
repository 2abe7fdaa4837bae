"""Margins of error of accuracies, at 95% confidence. They count `objects`, since shots of one object err together."""

from math import sqrt
from statistics import NormalDist

import numpy as np

Z = NormalDist().inv_cdf(0.975)


def margin_of(top1: float, objects: float) -> float:
    """Return the half-width, in points, of an interval around `top1` that covers Wilson's 95% interval."""
    share, extra = top1 / 100, Z**2 / objects
    centre = (share + extra / 2) / (1 + extra)
    half = sqrt(extra * share * (1 - share) + extra**2 / 4) / (1 + extra)
    return 100 * (half + abs(centre - share))


def is_within_noise(top1: float, best: float, objects: float) -> bool:
    """Tell whether an accuracy is at most one standard error below `best`."""
    # One more hit and one more miss, or a few objects that are all right would seem to leave no doubt.
    share = (best / 100 * objects + 1) / (objects + 2)
    return top1 >= best - 100 * sqrt(share * (1 - share) / objects)


def paired_difference(own_hits: np.ndarray, other_hits: np.ndarray, objects: float) -> tuple[float, float]:
    """Return the difference in accuracy of two models on the same images, and its margin, in points.

    The margin covers the 95% interval of Bonett and Price (2012), which holds for few images too.
    """
    gained, lost = int((own_hits & ~other_hits).sum()), int((other_hits & ~own_hits).sum())
    count = len(own_hits) + 2
    lead, centre = (gained - lost) / len(own_hits), (gained - lost) / count
    variance = ((gained + lost + 2) / count - centre**2) / count * len(own_hits) / objects
    return 100 * lead, 100 * (Z * sqrt(variance) + abs(lead - centre))
