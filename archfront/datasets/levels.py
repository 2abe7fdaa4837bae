"""Find the range of values that a set of 16-bit or floating-point images really uses."""

from contextlib import suppress

import numpy as np

from archfront.datasets.decoding import BrokenImageError, open_image, opened
from archfront.datasets.images import Images
from archfront.datasets.pixels import Levels, deep_values

SAMPLED = 100
ENDS = (0.1, 99.9)
"""Percentiles of an image, which pass over a sensor's dead and hot pixels."""
ENOUGH_GREYS, FEWEST_GREYS = 128, 4


def used_levels(images: Images) -> Levels:
    """Return the values to map to black and white, or None if the format's full range will do.

    One range serves all images where possible, since brightness may tell classes apart.
    """
    ends, usual_greys = [], []
    for file in images.sample(SAMPLED, seed=0).sources:
        with suppress(BrokenImageError), opened(file) as image:
            if (values := deep_values(image)) is not None:
                low, high = np.percentile(values, ENDS)
                ends.append((low, high) if low < high else (values.min(), values.max()))
                usual_greys += np.percentile(np.asarray(open_image(file)), ENDS).tolist()
    if not ends:
        return None
    black, white, own_span = float(np.min(ends)), float(np.max(ends)), float(np.median(np.diff(ends)))
    if own_span and 255 * own_span < FEWEST_GREYS * (white - black):
        return "own"
    return (black, white) if np.ptp(usual_greys) < ENOUGH_GREYS and black < white else None
