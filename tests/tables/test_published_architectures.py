"""The files in which papers publish their networks."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import DARTS_V2, read, saved, uniform_subnet

from archfront import InputError
from archfront.spaces.darts import Darts
from archfront.spaces.literals import read_literal
from archfront.spaces.nds import NdsPnas
from archfront.spaces.ofa import STAGES, Ofa

SCORE = "score --objectives macs,params"
V2 = read_literal(DARTS_V2)
V2_COUNTS = [529_911_552, 4_718_752]


def genotype(respell):
    normal, reduce = respell(V2["normal"]), respell(V2["reduce"])
    return f"Genotype(normal={normal}, normal_concat=range(2, 6), reduce={reduce}, reduce_concat=range(2, 6))"


def triples(edges):
    return [(name, 2 + place // 2, source) for place, (name, source) in enumerate(edges)]


def net_config(classes=1000, **extras):
    layers = [{"out_channels": stage.channels, "kernel_size": 3, "expand_ratio": 3} for stage in STAGES for _ in "ab"]
    blocks = [{}, *({"mobile_inverted_conv": layer} for layer in layers)]
    config = {"first_conv": {"out_channels": 16}, "blocks": blocks, "classifier": {"out_features": classes}}
    return saved("net.config", json.dumps(config | extras, indent=4))


def counts(finished):
    return finished.table[["macs", "params"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "text",
    [
        genotype(triples),
        genotype(lambda edges: triples(edges)[::-1]),
        genotype(lambda edges: [edges[start : start + 2] for start in range(0, 8, 2)]),
        f"genotypes.Genotype({V2['normal']}, list(range(2, 6)), {V2['reduce']}, (2, 3, 4, 5))",
        DARTS_V2.replace(", 0)", ", np.int64(0))"),
    ],
    ids=range(5),
)
def test_genotype_notations_are_equivalent(text):
    assert Darts().parse(text) == Darts().parse(DARTS_V2)


def test_a_genotype_reads_the_same_as_json_and_as_python():
    texts = Darts().texts(Darts().sample(50, np.random.default_rng(0)))
    texts += [texts[0].replace(*change) for change in [("conv_3x3", "conv(3x3)"), ("[2, 3, 4, 5]", "(2)")]]
    assert list(map(read_literal, texts)) == [read_literal(f"genotypes.{text}") for text in texts]


def test_a_node_with_one_input_gets_none_as_its_second():
    padded = genotype(lambda edges: [*edges[:7], ("none", 0)])
    assert Darts().parse(genotype(lambda edges: triples(edges)[:7])) == Darts().parse(padded)


def test_a_genotypes_file_is_parsed_and_not_executed(cli):
    wrapped = DARTS_V2.replace("], ", "],  # a comment\n    ")
    text = f'''"""Our cells."""
import collections
Genotype = collections.namedtuple("Genotype", "normal normal_concat reduce reduce_concat")
open("made", "w")
FIVE = {genotype(lambda edges: [*edges, *edges[:2]])}
V2 = {wrapped}
WIDE = {DARTS_V2.replace("dil_conv_3x3", "sep_conv_7x7")}
GAP = {genotype(lambda edges: triples(edges)[2:])}
edges = {V2["normal"]}
BUILT: Genotype = Genotype(normal=edges, normal_concat=V2.normal_concat, reduce=V2.reduce, reduce_concat=range(2, 6))
# OLD = V2
OURS = V2
ALL = {{"v2": V2, "new": {DARTS_V2}}}
'''
    finished = cli(SCORE, saved("genotypes.py", text))
    assert finished.table.name.tolist() == ["V2", "BUILT", "OURS", "ALL['new']"]
    assert counts(finished) == [V2_COUNTS] * 4
    assert "line 5: FIVE is left out: normal has 5 nodes" in finished.err
    assert "WIDE is left out: normal[7]: unknown operation 'sep_conv_7x7'" in finished.err
    assert "GAP is left out: node 2 of normal has no inputs" in finished.err
    assert not Path("made").exists()
    assert cli(SCORE, "genotypes.py --space nds-nasnet").table.name.tolist() == ["FIVE"]
    assert "none of the genotypes" in cli(SCORE, "genotypes.py --space nb201", status=2).err


def test_one_genotype_over_several_lines(cli):
    assert counts(cli(SCORE, saved("a.txt", DARTS_V2.replace("], ", "],\n")))) == [V2_COUNTS]


def test_broken_python_names_its_line(cli):
    assert "line 2" in cli(SCORE, saved("a.py", f"A = {DARTS_V2}\nB = Genotype(normal=["), status=2).err


def test_unused_ofa_layers_may_be_none_or_absent():
    rest = {"d": [2, 3, 4, 2, 2], "r": 260}
    full = [3, 5, 3, 3, 7, 7, 5, 3, 5, 3, 7, 5, 7, 3, 3, 3, 5, 5, 3, 3]
    padded = [kernel if layer % 4 < rest["d"][layer // 4] else None for layer, kernel in enumerate(full)]
    used = list(filter(None, padded))
    spellings = [str({"ks": kernels, "e": [4] * len(kernels)} | rest) for kernels in (full, padded, used)]
    assert len({tuple(Ofa().parse(text)) for text in spellings}) == 1
    for kernels, cause in (([None, *full[1:]], r"ks\[0\] is None"), (used[1:], "ks must have 20")):
        with pytest.raises(InputError, match=cause):
            Ofa().parse(str({"ks": kernels, "e": [4] * 20} | rest))


def test_a_net_config_keeps_its_classes_and_takes_a_resolution(cli):
    macs, params = 63_240_528, 3_410_792
    assert counts(cli(SCORE, net_config(), "--resolution 160")) == [[macs, params]]
    assert counts(cli(SCORE, net_config(37, img_size=160))) == [[macs - 963 * 1280, params - 963 * 1281]]
    assert counts(cli(SCORE, "net.config --classes 1000")) == [[macs, params]]
    assert "of its own" in cli(SCORE, "net.config --resolution 192", status=2).err
    assert "taken to be 224" in cli(SCORE, net_config()).err
    saved("run.config", '{"image_size": 260}')
    assert counts(cli(SCORE, ".")) == counts(cli(SCORE, saved("a.txt", uniform_subnet(r=260))))


def test_pnas_cells_concatenate_every_node():
    for text in NdsPnas().texts(NdsPnas().sample(20, np.random.default_rng(0))):
        assert text.count("concat=[2, 3, 4, 5, 6]") == 2


def test_a_pnas_run_that_joined_loose_ends_resumes(cli, monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(NdsPnas, "joins_loose_ends", True)
        cli("search --space nds-pnas --objectives macs,params --budget 4 --population 4 --winners 0 --out run")
    before = read("run/trials.csv")
    cli("resume run --budget 8")
    after = read("run/trials.csv")
    assert after[:4].equals(before)
    assert [text.count("concat=[2, 3, 4, 5, 6]") for text in after.arch[4:]] == [2] * 4


def test_nds_imagenet_files(cli):
    networks = json.dumps([{"net": {"genotype": V2, "width": 48, "depth": 14}, "test_ep_top1": [27]}])
    assert counts(cli(SCORE, saved("DARTS_in.json", networks))) == [V2_COUNTS]
    assert counts(cli(SCORE, saved("DARTS_initial.json", networks))) != [V2_COUNTS]
    cli("search --table DARTS_in.json --winners 0 --out run --objectives", ["test accuracy,macs"])
    cli("resume run")
    assert read("run/trials.csv").macs.tolist() == V2_COUNTS[:1]
