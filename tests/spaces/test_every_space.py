"""Contract tests that every space must pass."""

import doctest

import numpy as np
import pytest
import torch

from archfront import InputError, Space
from archfront.deploy.devices.counting import count_module
from archfront.spaces.catalogue import SPACES, recognise


@pytest.fixture(params=SPACES)
def space(request):
    return SPACES[request.param]()


def sample(space, count):
    return space.sample(count, np.random.default_rng(0))


def test_text_round_trips(space):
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


def test_corrupted_text_is_rejected_or_parses_to_a_valid_architecture(space):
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


def test_ofa_batch_parsing_agrees_with_row_by_row_parsing():
    space, rng, refused = SPACES["ofa"](), np.random.default_rng(2), 0
    for text in space.texts(sample(space, 1000)):
        index = rng.integers(len(text))
        changed = text[:index] + rng.choice(list("0123456789#é ")) + text[index + 1 :]
        try:
            genes = space.parse(changed)
        except InputError:
            refused += 1
            with pytest.raises(InputError):
                space.parse_all([text, changed])
        else:
            assert space.parse_all([text.replace(",", ", "), changed]).tolist() == [space.parse(text), genes]
    assert 500 < refused < 950


def test_building_a_module_keeps_the_global_random_state(space):
    before = torch.get_rng_state()
    space.module(sample(space, 1)[0])
    assert torch.equal(before, torch.get_rng_state())


def test_the_example_in_the_docstring_of_space_runs():
    (example,) = doctest.DocTestFinder(recurse=False).find(Space, globs={"__name__": __name__})
    assert doctest.DocTestRunner().run(example, clear_globs=False).failed == 0
    assert len(example.globs["result"].trials) == 50
