import numpy as np
import pytest
from support import saved

import archfront


def test_igd_plus_and_epsilon_match_their_definitions():
    rng = np.random.default_rng(0)
    found, front = rng.random((30, 4)), rng.dirichlet(np.ones(4), 20)
    gaps = found[:, None] - front
    assert archfront.epsilon(found, front=front) == pytest.approx(gaps.max(axis=2).min(axis=0).max())
    plus = np.linalg.norm(np.maximum(gaps, 0), axis=2).min(axis=0).mean()
    assert archfront.igd_plus(found, front=front) == pytest.approx(plus)


def test_a_front_is_matched_by_name_and_shares_the_directions(cli):
    saved("found.csv", "top1,ms\n70,5\n76,14\n")
    saved("front.csv", "ms,top1\n5,72\n10,79\n20,60\n")
    assert float(cli("igd_plus found.csv --front front.csv --maximize top1").out) == (2 + 5) / 2
    assert float(cli("igd-plus front.csv --front front.csv").out) == 0
    assert float(cli("epsilon found.csv --front front.csv --maximize top1").out) == 4
    saved("other.csv", "top1,macs\n70,5\n")
    assert "--objectives" in cli("epsilon found.csv --front other.csv", status=2).err


def test_attainment_of_files_or_of_a_column(cli):
    saved("a.csv", "top1,ms\n70,5\n80,20\n")
    saved("b.csv", "ms,top1\n10,75\n")
    saved("both.csv", "seed,top1,ms\n3,70,5\n3,80,20\n4,75,10\n")
    surfaces = cli("attainment a.csv b.csv --maximize top1 --percentiles 50,100").table
    assert sorted(surfaces.to_numpy().tolist()) == [
        [70, 5, 50],
        [70, 10, 100],
        [75, 10, 50],
        [75, 20, 100],
        [80, 20, 50],
    ]
    assert cli("attainment both.csv --by seed --maximize top1 --percentiles 50,100").table.equals(surfaces)
    assert "0 to 100" in cli("attainment a.csv --percentiles 101", status=2).err
    assert "two or three" in cli("attainment a.csv --objectives ms", status=2).err


@pytest.mark.parametrize(
    "other",
    [
        "latency,error\n1000 µs,5\n3000 µs,2",
        "latency,error\n1000 us,5\n0.003 s,2",
        "Error,Latency\n5,1\n2,3",
        "error,latency (s)\n5,0.001\n2,0.003",
        "error,latency_us\n5,1000\n2,3000",
    ],
)
def test_columns_are_aligned_by_name_and_unit(cli, other):
    saved("ms.csv", "latency,error\n1 ms,5\n3 ms,2")
    saved("other.csv", other)
    for command in ("igd_plus ms.csv --front other.csv", "epsilon other.csv --front ms.csv"):
        assert float(cli(command).out) == pytest.approx(0, abs=1e-9)
    surface = cli("attainment ms.csv other.csv --percentiles 100").table
    assert surface.to_numpy() == pytest.approx(np.array([[1, 5, 100], [3, 2, 100]]))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        ("latency,error\n1,5", "no stated unit"),
        ("latency,error\n1 MB,5", "one kind"),
        ("loss,time\n5,1", "the same names"),
    ],
)
def test_mismatched_columns_are_rejected(cli, other, cause):
    saved("us.csv", "latency,error\n1000 µs,5")
    assert cause in cli("epsilon us.csv --front", saved("other.csv", other), status=2).err
