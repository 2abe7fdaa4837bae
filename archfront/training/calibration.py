"""What turns a network's logits into calibrated probabilities, and into `known`."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from archfront.datasets.balance import class_weights
from archfront.training.accuracy import TEMPERATURES, Accuracy
from archfront.training.familiarity import known_threshold


class Calibration(NamedTuple):
    """The probabilities are the softmax of `logits / temperature − offsets`. None of this changes a class."""

    threshold: float | None
    """An image is known if its largest logit reaches this."""
    temperature: float = 1
    offsets: tuple[float, ...] = ()
    """How far the logits favour each class, if they do."""


def fit_calibration(score: Accuracy, labels: NDArray[np.int64], offsets: tuple[float, ...] = ()) -> Calibration:
    """Fit the threshold and the temperature to held-out images. `offsets` are the logarithms of the loss's weights."""
    weights = class_weights(labels, len(offsets))[labels] if offsets else np.ones(len(labels))
    # A weak prior keeps the temperature near 1 where a few images are all classified rightly.
    temperature = TEMPERATURES[np.argmin(weights @ score.losses + np.log(TEMPERATURES) ** 2)]
    return Calibration(known_threshold(torch.tensor(score.largest_logit)), float(temperature), offsets)
