"""Make a network's largest logit tell its own classes from strangers, and set the threshold for `known`.

Adding one number to all of an image's logits changes neither its class nor its probabilities. That freedom carries a
linear score, fitted to tell training images from strangers (outlier exposure), at no cost in size or time.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from archfront.training.ridge import Labelled, fit_head, leave_one_out_scores

KNOWN_SHARE = 0.975
"""The share of held-out images that are known. It is over 95%, since a few hundred images set it only roughly."""
# A heavy penalty leans on what most strangers have in common, and so carries over to other strangers.
PENALTY_SCALE = 6
SPREAD = 3.0
"""How many times as widely the added score varies among the network's own images as their largest logit does."""
MAX_OWN_IMAGES = 1000


class Familiarity(NamedTuple):
    """The score `features @ weight + bias`, which is about 0 for the network's own images and lower for strangers."""

    weight: Tensor
    bias: Tensor
    left_out: Tensor
    """The score of each of the own images, from a fit without its object."""


def fit_familiarity(features: Tensor, groups: Tensor, strangers: Tensor, logits: Tensor) -> Familiarity:
    """Fit the score to the `features` of training images and of `strangers`. `logits` are those of the first."""
    own, count = len(features), len(features) + len(strangers)
    rows = torch.arange(count, device=features.device)
    weights = features.new_tensor([count / own, count / len(strangers)])
    images = Labelled((rows >= own).long(), torch.cat([groups, groups.max() + rows[own:]]), weights)
    both = torch.cat([features, strangers])
    (weight, _), (bias, _) = fit_head(both, images, PENALTY_SCALE).as_linear()
    left_out = leave_one_out_scores(both, images, PENALTY_SCALE)[:own, 0]
    largest = logits.amax(dim=1) - logits.mean(dim=1)
    # The floors keep both parts in proportion where the own images are nearly all alike.
    gain = SPREAD * largest.std(correction=0).clamp(min=0.5) / left_out.std(correction=0).clamp(min=0.05)
    centre = left_out.mean()
    return Familiarity(gain * weight, gain * (bias - centre), gain * (left_out - centre))


def known_threshold(largest_logits: Tensor) -> float:
    """Return the value that `KNOWN_SHARE` of new images' largest logits reach, judging by held-out ones."""
    # A new image is as likely to fall in each of the gaps between the sorted values, or beyond either end.
    rank = max(1, int((1 - KNOWN_SHARE) * (len(largest_logits) + 1)))
    return float(largest_logits.kthvalue(rank).values) - 1e-3
