import numpy as np
import pytest

from archfront.research.validation import Validation
from archfront.spaces.nb201 import OPERATIONS, Nb201


@pytest.fixture
def validation():
    """Twenty cells, of which the two most accurate have only 3x3 convolutions, and the others only 1x1."""
    genes = np.full((20, 6), OPERATIONS.index("nor_conv_1x1"))
    genes[18:] = OPERATIONS.index("nor_conv_3x3")
    accuracy = np.arange(20.0)
    scores = {"perfect": accuracy, "reversed": -accuracy, "ties": np.array([0] * 16 + [1, 1, 1, 2])}
    return Validation(Nb201(), genes, accuracy, scores, seconds={})


def test_random_search_takes_the_highest_score(validation):
    table = validation.random_search(watts=None, seed=0)
    assert table["score"][:3] == ["accuracy", "perfect", "reversed"]
    assert table["accuracy"][:3] == pytest.approx([19, 19, 0], abs=0.1)


def test_ties_share_what_is_left_of_the_top_tenth(validation):
    bias = validation.operation_bias()
    assert bias["nor_conv_3x3"] == pytest.approx([1, 1, 0, 2 / 3])
    assert bias["bias"] == pytest.approx([0, 0, 2, 2 / 3])
