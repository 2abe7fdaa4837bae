from itertools import product

import numpy as np
import pytest
import torch
from support import DARTS_V2

from archfront.spaces.catalogue import SPACES


@pytest.mark.parametrize("name", ["nb201", "transnas"])
def test_a_cell_is_connected_if_its_logits_depend_on_the_image(name):
    space = SPACES[name](resolution=32, cells=1, modules=1)
    genes = np.array(list(product([0, 1], repeat=6)))
    images = torch.randn(2, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    with torch.no_grad():
        responds = [not torch.equal(*space.module(row)(images)) for row in genes]
    assert space.connected(genes).tolist() == responds
    assert 0 < sum(responds) < len(genes)


def test_both_darts_cells_must_be_connected():
    space = SPACES["darts"]()
    dead_normal = DARTS_V2.replace("sep_conv_3x3", "none").replace("('skip_connect', 0)", "('none', 0)")
    genes = space.parse_all([DARTS_V2, dead_normal, DARTS_V2.replace("max_pool_3x3", "none")])
    assert space.connected(genes).tolist() == [True, False, False]


@pytest.mark.parametrize("name", ["ofa", "vit", "nds-enas"])
def test_spaces_without_none_are_connected(name):
    space = SPACES[name]()
    assert space.connected(space.sample(3, np.random.default_rng(0))).all()
