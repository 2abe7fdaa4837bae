"""Each limit that the reference states, at its edge and just beyond."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import read, saved, uniform_subnet

from archfront import InputError
from archfront.common.files import read_text
from archfront.evolution.selectors.catalogue import SELECTORS
from archfront.problem.options import RunOptions
from archfront.research.options import ComparisonOptions
from archfront.spaces.literals import read_literal
from archfront.spaces.nb201 import Nb201
from archfront.spaces.ofa import Ofa
from archfront.tables.writer import csv_text


def columns(values):
    return {f"f{number}": column for number, column in enumerate(values.T)}


@pytest.mark.parametrize("objectives", [32, 64])
@pytest.mark.parametrize("selector", SELECTORS)
def test_select_at_the_objective_limit(cli, selector, objectives):
    file = saved("t.csv", csv_text(columns(np.random.default_rng(0).random((90, objectives)))))
    assert len(cli("select --keep 70 --selector", selector, file).table.drop_duplicates()) == 70


def test_the_default_selector_works_in_64_objectives(cli):
    values = np.random.default_rng(0).uniform(0.5, 1, (30, 64))
    values[0], values[-1] = 1, 0.6
    values[0, 0], values[-1, -1] = 0, 0.4
    assert cli("select --keep 1", saved("t.csv", csv_text(columns(values)))).table.f63.tolist() == [0.4]


def test_search_at_the_objective_limit(cli):
    rng = np.random.default_rng(0)
    table = columns(rng.random((60, 65)))
    saved("t.csv", csv_text({"arch": Nb201().texts(Nb201().sample(60, rng))} | table))
    search = f"search --table t.csv --budget 40 --population 10 --winners 0 --objectives {','.join(list(table)[:64])}"
    cli(search, "--out run")
    assert read("run/trials.csv").shape == (40, 65)
    assert json.loads(Path("run/summary.json").read_text())["hypervolume"] > 0
    assert "limit is 64" in cli(search, "--max f64=1 --out more", status=2).err


def test_file_size_limit():
    with Path("t.csv").open("wb") as file:
        file.truncate(256 * 2**20)
        assert len(read_text(Path("t.csv"))) == 256 * 2**20
        file.truncate(256 * 2**20 + 1)
    with pytest.raises(InputError, match="limit of 256 MiB"):
        read_text(Path("t.csv"))


def test_architecture_length_limit(cli):
    def padded(length):
        text = uniform_subnet()
        return saved("a.csv", f'arch,n\n"{text[:-1].ljust(length - 1)}}}",1')

    cli("score --objectives macs", padded(65_536))
    assert "longer than the limit" in cli("score --objectives macs", padded(65_537), status=2).err


def test_literal_nesting_limit():
    assert read_literal("(" * 32 + "1" + ",)" * 32)
    with pytest.raises(InputError, match="32 levels"):
        read_literal("(" * 33 + "1" + ",)" * 33)


def test_a_genotype_counts_as_one_level_of_nesting():
    assert read_literal("Genotype(normal=" + "[" * 31 + "1" + "]" * 31 + ")")
    with pytest.raises(InputError, match="32 levels"):
        read_literal("Genotype(normal=" + "[" * 32 + "1" + "]" * 32 + ")")


@pytest.mark.parametrize(
    ("model", "name", "limit"),
    [(RunOptions, "population", 5000), (RunOptions, "budget", 10_000_000), (ComparisonOptions, "counts", 15)],
)
def test_run_size_limits(model, name, limit):
    model.parse({name: limit})
    with pytest.raises(InputError, match=name):
        model.parse({name: limit + 1})


@pytest.mark.parametrize(("inside", "outside"), [(128, 124), (260, 264)])
def test_ofa_resolution_limits(inside, outside):
    assert Ofa().parse(uniform_subnet(r=inside))[0] == inside
    with pytest.raises(InputError, match="from 128 to 260"):
        Ofa().parse(uniform_subnet(r=outside))
