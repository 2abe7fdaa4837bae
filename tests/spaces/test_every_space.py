"""The contract that every space keeps."""

import numpy as np
import pytest
import torch

from archfront import InputError
from archfront.deploy.devices.counting import count_module
from archfront.spaces.catalogue import SPACES, recognise


@pytest.fixture(params=SPACES)
def space(request):
    return SPACES[request.param]()


def sample(space, count):
    return space.sample(count, np.random.default_rng(0))


def test_text_makes_the_round_trip(space):
    genes = sample(space, 100)
    assert [space.parse(text) for text in space.texts(genes)] == genes.tolist()
    assert space.parse_all(space.texts(genes)).tolist() == genes.tolist()
    assert space.texts(genes) == [space.spell(row) for row in genes.tolist()]
    assert recognise(*space.texts(genes)).space == space.name


def test_sums_over_blocks_equal_the_torch_modules_counts(space):
    for row in sample(space, 2):
        module, size = space.module(row), space.input_size(row)
        assert count_module(module, size) == tuple(space.summed(lambda block: (block.macs, block.params))(row[None])[0])
    assert module(torch.zeros(2, 3, size, size)).shape == (2, space.classes)


def test_mangled_text_is_refused_or_is_an_architecture(space):
    rng, refused = np.random.default_rng(1), 0
    for text in space.texts(sample(space, 300)):
        start = rng.integers(len(text))
        mangled = (
            text[:start]
            + rng.choice(["", "9", "-1", "[", ")", "'", "\0", "1e999", "é", "None", "{}"])
            + text[start + rng.integers(4) :]
        )
        try:
            genes = space.parse(mangled)
        except InputError:
            refused += 1
        else:
            assert space.parse(space.spell(genes)) == genes
    assert refused > 200


def test_a_batch_is_read_and_refused_as_its_rows_are():
    space, rng, refused = SPACES["ofa"](), np.random.default_rng(2), 0
    for text in space.texts(sample(space, 1000)):
        place = rng.integers(len(text))
        changed = text[:place] + rng.choice(list("0123456789#é ")) + text[place + 1 :]
        try:
            genes = space.parse(changed)
        except InputError:
            refused += 1
            with pytest.raises(InputError):
                space.parse_all([text, changed])
        else:
            assert space.parse_all([text.replace(",", ", "), changed]).tolist() == [space.parse(text), genes]
    assert 500 < refused < 950


def test_building_a_module_leaves_the_global_generator_alone(space):
    before = torch.get_rng_state()
    space.module(sample(space, 1)[0])
    assert torch.equal(before, torch.get_rng_state())
