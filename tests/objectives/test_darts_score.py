from math import exp, log1p

import numpy as np
import pandas as pd
import pytest
from scipy.stats import kendalltau
from support import CELL, DARTS_V2

import archfront
from archfront import InputError
from archfront.spaces.catalogue import SPACES

POOLS = [("max_pool_3x3", 0), ("max_pool_3x3", 1)] * 4
DEAD = [("none", 0), ("none", 1), *[("sep_conv_3x3", 2)] * 6]


def score(normal, reduce=POOLS, concat=(2, 3, 4, 5)):
    text = f"Genotype(normal={normal}, normal_concat={list(concat)}, reduce={reduce}, reduce_concat=[2, 3, 4, 5])"
    return archfront.score(text, objectives="darts_score").darts_score[0]


def test_darts_v2_by_hand():
    # Five separable convolutions read the inputs, and a dilated one follows one of them.
    expected = log1p((1 + 3) * (1 + 8 / 4) * exp(0.5 * (5 + 0.2 / 4) + 0.5 * 2**0.5))
    assert archfront.score(DARTS_V2, objectives="darts_score").darts_score[0] == pytest.approx(expected)


def test_each_cell_counts_and_only_its_live_edges():
    late = [*POOLS[:7], ("sep_conv_5x5", 4)]
    assert score(late) > score(POOLS, late) > score(POOLS) > 0
    assert score(late, concat=(2, 3, 4)) == score(POOLS)
    assert score([("none", 0), ("none", 1), ("sep_conv_5x5", 2), *POOLS[3:]]) == score(POOLS)
    assert score(DEAD) == score(late, DEAD) == 0


def test_a_third_shortcut_adds_nothing():
    scores = [score([("skip_connect", 0)] * count + POOLS[count:]) for count in range(4)]
    assert scores[0] < scores[1] < scores[2] == scores[3]


@pytest.mark.parametrize("name", ["darts", "nds-nasnet"])
def test_a_value_does_not_depend_on_its_batch(name):
    space = SPACES[name]()
    texts = space.texts(space.sample(20, np.random.default_rng(0)))
    scores = archfront.score(texts, objectives="darts_score", space=name).darts_score
    assert scores.nunique() > 15
    assert archfront.score(texts[7], objectives="darts_score", space=name).darts_score[0] == scores[7]


def test_other_spaces_are_refused():
    with pytest.raises(InputError, match="use graph_score"):
        archfront.score(CELL, objectives="darts_score")


def test_it_ranks_the_darts_table(data):
    table = pd.read_csv(data / "darts/DARTS_archs_CIFAR10.csv", names=["arch", "accuracy"])
    assert kendalltau(archfront.score(table.arch, objectives="darts_score").darts_score, table.accuracy).statistic > 0.7
