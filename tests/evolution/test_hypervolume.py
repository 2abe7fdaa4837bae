from itertools import combinations

import moocore
import numpy as np
import pytest
from support import saved

from archfront.evolution.hypervolume import hypervolume


def test_agrees_with_inclusion_and_exclusion():
    rng = np.random.default_rng(0)
    for _ in range(40):
        points = rng.uniform(-1, 1.3, (rng.integers(1, 8), rng.integers(1, 7)))
        subsets = (subset for size in range(1, len(points) + 1) for subset in combinations(points, size))
        brute = sum(
            (-1) ** (len(subset) + 1) * np.maximum(1.1 - np.max(subset, axis=0), 0).prod() for subset in subsets
        )
        assert hypervolume(points) == (pytest.approx(brute), True)


def test_an_estimate_is_marked_inexact_and_is_close_in_any_units():
    points = np.random.default_rng(0).dirichlet(np.ones(9), 45) * 10.0 ** np.arange(9)
    reference = 10.0 ** np.arange(9)
    assert hypervolume(points, reference) == (
        pytest.approx(moocore.hypervolume(points, ref=reference), rel=0.01),
        False,
    )


@pytest.mark.parametrize(
    ("rows", "flags", "volume"),
    [
        ("6,6.5\n5,7\n4,6.5\n3,7.5\n2,7.5", "--ref 7,8.5", 8),
        ("0,1\n1,0", "--ref 1.1,1.1", 0.21),
        ("-3,80\n-4,70", "--ref -1,60 --maximize b", 50),
    ],
)
def test_the_command_prints_the_exact_volume(cli, rows, flags, volume):
    finished = cli("hypervolume", saved("t.csv", f"a,b\n{rows}"), flags)
    assert float(finished.out) == pytest.approx(volume)
    assert "exact" in finished.err


def test_the_command_warns_of_zero_volume_and_rejects_bad_input(cli):
    finished = cli("hypervolume --ref 1,1", saved("t.csv", "a,b\n0,1\n1,0"))
    assert float(finished.out) == 0
    assert "no point dominates" in finished.err
    assert "needs 2" in cli("hypervolume t.csv --ref 1", status=2).err
    assert "(row 2), column 'b'" in cli("hypervolume --ref 1,1", saved("t.csv", "a,b\n0,1\n1,NaN"), status=2).err


@pytest.mark.parametrize("objectives", [16, 31, 32, 64])
@pytest.mark.parametrize(("count", "exact"), [(14, True), (60, False)])
def test_many_objectives(objectives, count, exact):
    # Objectives in which all points agree only multiply the volume.
    front = np.random.default_rng(0).dirichlet(np.ones(5), count)
    points = np.hstack([np.full((count, objectives - 5), -0.4), front])
    volume = moocore.hypervolume(front, ref=np.full(5, 1.1)) * 1.5 ** (objectives - 5)
    assert hypervolume(points) == (pytest.approx(volume, rel=1e-9 if exact else 0.02), exact)
