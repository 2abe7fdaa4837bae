import json
from pathlib import Path

import numpy as np
import pytest
from support import CELL, DARTS_V2, read, saved, uniform_subnet

import archfront
from archfront import InputError
from archfront.evolution.variation import CategoricalVariation
from archfront.spaces.darts import Darts
from archfront.spaces.nb201 import Nb201
from archfront.spaces.nds import NdsAmoeba
from archfront.spaces.ofa import Ofa


@pytest.mark.parametrize(
    ("arch", "macs", "params"),
    [
        (uniform_subnet(3, 3, 2, 160), 63_240_528, 3_410_792),
        (uniform_subnet(7, 6, 4, 224), 566_170_656, 7_664_760),
        (uniform_subnet(3, 3, 2, 160, 1.2), 100_320_888, 4_602_456),
        (uniform_subnet(7, 6, 4, 224, 1.2), 843_101_040, 10_701_632),
        (DARTS_V2, 529_911_552, 4_718_752),
    ],
)
def test_known_macs_and_params(arch, macs, params):
    assert archfront.score(arch, objectives="macs,params,flops").iloc[0, 1:].tolist() == [macs, params, macs]


def test_macs_and_params_match_published_ofa_tables(data, cli):
    for file in data.glob("ofa/mbnv3w10_*.csv"):
        ours, theirs = cli("score --objectives macs,params", file).table, read(file)
        assert ours.macs.tolist() == theirs["MACs"].tolist()
        assert ours.params.tolist() == theirs["Model Parameters"].tolist()


def test_unused_ofa_layers_are_canonicalised():
    fields = {"wid": None, "ks": [3, 3, 7, 5] * 5, "e": [3, 3, 6, 4] * 5, "d": [2] * 5, "r": [160]}
    assert Ofa().parse(str(fields)) == Ofa().parse(uniform_subnet())
    assert json.loads(Ofa().spell(Ofa().parse(str(fields)))) == {
        "ks": [3] * 20,
        "e": [3] * 20,
        "d": [2] * 5,
        "r": 160,
        "w": 1.0,
    }


def test_darts_input_order_is_canonicalised():
    swapped = DARTS_V2.replace("('skip_connect', 0), ('dil_conv_3x3', 2)", "('dil_conv_3x3', 2), ('skip_connect', 0)")
    assert swapped != DARTS_V2
    assert Darts().parse(swapped) == Darts().parse(DARTS_V2)


def test_darts_proposes_neither_none_nor_a_repeated_input():
    for text in Darts().texts(Darts().sample(200, np.random.default_rng(0))):
        inputs = [part[0] for part in text.split("', ")[1:]]
        assert "none" not in text
        assert all(first != second for first, second in zip(inputs[::2], inputs[1::2], strict=True))


def test_all_nb201_cells_are_distinct():
    assert len(set(Nb201().texts(CategoricalVariation(Nb201().choices).all_points()))) == 15_625


def test_naslib_tuples(data):
    table = read(data / "nb201/nb201_zc_proxies.csv")
    assert [Nb201().spell(Nb201().parse(text)) for text in table.net] == table.net_str.tolist()


def test_published_net_configs(data, cli):
    folder = data / "ofa/published/flops-389M_top1-79.1_finetune-75"
    assert cli("score --objectives macs", folder / "net.config").table.macs[0] == pytest.approx(389e6, rel=0.01)


@pytest.mark.parametrize(
    ("space", "text", "cause"),
    [
        (Ofa(), uniform_subnet(ks=9), r"ks\[0\] is 9"),
        (Ofa(), uniform_subnet(r=130), "r is 130"),
        (Ofa(), uniform_subnet(w=1.1), "w is 1.1"),
        (Ofa(), "{'ks': [3]}", "ks must have 20"),
        (Ofa(), "[" * 5000 + "]" * 5000, "nested|cannot read"),
        (Ofa(), "(" * 50 + "1," + ")," * 50, "nested"),
        (Ofa(), "[" + "1," * 50_000 + "]", "longer than"),
        (Darts(), DARTS_V2.replace("dil_conv_3x3", "conv"), "unknown operation 'conv'"),
        (Darts(), DARTS_V2.replace("'dil_conv_3x3', 2", "'dil_conv_3x3', 5"), r"normal\[7\] has input 5"),
        (Darts(), DARTS_V2.replace("range(2, 6)", "range(2, 99999999999999)"), "reduce_concat"),
        (Nb201(), CELL.replace("none", "nil"), "unknown operation 'nil'"),
    ],
    ids=range(11),
)
def test_parse_errors_name_the_field(space, text, cause):
    with pytest.raises(InputError, match=cause):
        space.parse(text)


def test_text_is_never_executed():
    with pytest.raises(InputError):
        Darts().parse("Genotype(normal=open('made', 'w'))")
    assert not Path("made").exists()


def test_nds_json(cli):
    cell = [["sep_conv_7x7", 0], ["dil_sep_conv_3x3", 1], *[["conv_7x1_1x7", 2], ["max_pool_3x3", 0]] * 4]
    genotype = {"normal": cell, "normal_concat": [3, 4, 5, 6], "reduce": cell, "reduce_concat": [3, 4, 5, 6]}
    nets = [
        {"net": {"genotype": genotype, "width": width, "depth": 8}, "test_ep_top1": [50, 7.5]} for width in (16, 24)
    ]
    for content in (nets, {"top": nets[:1], "mid": nets[1:]}):
        table = cli("score --objectives avg_deg,params", saved("Amoeba.json", json.dumps(content))).table
        assert table.arch[1].endswith("width=24, depth=8)")
        assert table.params[0] < table.params[1]
        assert table.avg_deg[0] == table.avg_deg[1]
    genes = np.array([NdsAmoeba().parse(table.arch[0])])
    assert (NdsAmoeba().canonical(genes) == genes).all(), "the output of a cell is its loose ends"


def test_operations_on_a_repeated_darts_input_are_sorted():
    genes = np.array([Darts().parse(DARTS_V2)] * 2)
    # The first node reads input 0 twice.
    genes[:, :3] = [[0, 4, 5], [0, 5, 4]]
    assert Darts().canonical(genes)[:, :3].tolist() == [[0, 4, 5]] * 2


def test_extremes_are_the_smallest_and_the_largest_cell():
    smallest, largest = Nb201().texts(Nb201().extremes())
    assert "conv" not in smallest
    assert largest.count("nor_conv_3x3") == 6
