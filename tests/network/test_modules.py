"""Torch modules as layers, and the `vit` space that is made of them."""

from dataclasses import dataclass, replace

import numpy as np
import onnx
import pytest
import timm
import torch
from support import read
from torch import nn

import archfront
from archfront import InputError
from archfront.common.files import digest
from archfront.deploy.backends.backend import as_forward
from archfront.deploy.backends.onnx_runtime import OnnxRuntime
from archfront.deploy.devices.counting import count_module
from archfront.deploy.onnx_graph import graph_as_onnx
from archfront.deploy.spec import single_block
from archfront.layers import Act, Classifier, Conv, GlobalPool, Module, Norm, op
from archfront.nasgraph.edge_statistics import channel_groups, edge_statistics
from archfront.nasgraph.expected import expected_graph
from archfront.nasgraph.probe import probe, seeded
from archfront.nasgraph.properties import PROPERTIES, Totals
from archfront.nasgraph.reference import convert
from archfront.network.blocks import Block
from archfront.network.module import build_layer
from archfront.network.shapes import Shape, Tokens, Vector
from archfront.spaces.space import SurrogateSize
from archfront.spaces.vit.parts import Attention
from archfront.spaces.vit.space import Vit

MAP, TOKENS = Shape(8, 6, 6), Tokens(8, 5, 1)
DEIT_TINY = '{"embed_dim": 192, "depth": 12, "num_heads": 3, "mlp_ratio": 4}'


class Repeated(nn.Module):
    """`times` is in neither its repr nor its weights."""

    def __init__(self, times):
        super().__init__()
        self.times, self.layer = times, nn.Conv2d(8, 8, 1)

    def forward(self, x):
        for _ in range(self.times):
            x = self.layer(x) if x.shape[1] == 8 else x
        return x


class Recurrent(nn.LSTM):
    def forward(self, x):
        return super().forward(x)[0]


def unit(channels, kernel, groups=1):
    convolution = nn.Conv2d(channels, channels, kernel, padding=kernel // 2, groups=groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(channels), nn.ReLU())


ENCODER_MACS = 5 * (4 * 8 * 8 + 2 * 8 * 16) + 2 * 5 * 5 * 8
CASES = {
    "function": (Module(unit, 8, 3), MAP, MAP, 8 * 8 * 9 * 36),
    "instance": (Module(Repeated(3)), MAP, MAP, 3 * 64 * 36),
    "lazy": (Module(nn.LazyConv2d, 4, 1, stride=2), MAP, Shape(4, 3, 3), 32 * 9),
    "transposed": (Module(nn.ConvTranspose2d, 8, 2, 2, 2), MAP, Shape(2, 12, 12), 16 * 4 * 36),
    "idle": (Module(nn.Dropout), MAP, MAP, 0),
    "flattening": (Module(nn.Flatten), MAP, Vector(288, 1, 1), 0),
    "torch's encoder": (Module(nn.TransformerEncoderLayer, 8, 2, 16, batch_first=True), TOKENS, TOKENS, ENCODER_MACS),
    "timm's encoder": (Module(timm.models.vision_transformer.Block, 8, 2, 2), TOKENS, TOKENS, ENCODER_MACS),
    "recurrent": (Module(Recurrent, 8, 8, batch_first=True), TOKENS, TOKENS, 5 * 4 * 2 * 64),
}


@pytest.mark.parametrize("case", CASES)
def test_a_module_is_counted_and_written_as_it_runs(case):
    layer, shape, output, macs = CASES[case]
    before, block = torch.get_rng_state(), Block(op("own", layer), shape)
    assert (block.output, block.macs) == (output, macs)
    spec, rng = single_block(block), np.random.default_rng(0)
    learned = {name: (each + rng.uniform(0, 0.2, each.shape)).astype(each.dtype) for name, each in spec.tensors.items()}
    spec = replace(spec, tensors=learned)
    module, images = spec.module(), rng.standard_normal((1, *shape.sizes), dtype="f")
    assert block.params == sum(weight.numel() for weight in module.parameters())
    onnx.checker.check_model(content := graph_as_onnx(spec.graph), full_check=True)
    np.testing.assert_allclose(OnnxRuntime().load({".onnx": content})(images), as_forward(module)(images), atol=1e-4)
    assert torch.equal(before, torch.get_rng_state())


def test_a_key_follows_what_the_module_computes():
    once, again, twice = (Block(op("own", Repeated(times)), MAP).key for times in (1, 1, 2))
    assert once == again != twice
    assert (
        Block(op("own", Attention(1, 8)), Tokens(24, 5, 1)).key
        != Block(op("own", Attention(2, 4)), Tokens(24, 5, 1)).key
    )


def test_a_module_that_works_in_place_leaves_its_input_to_other_steps():
    images = -torch.ones(1, *MAP)
    assert not build_layer(Module(nn.ReLU, inplace=True), MAP)(images).any()
    assert (images == -1).all()


@pytest.mark.parametrize(
    ("layers", "cause"),
    [
        ([nn.Conv2d(3, 8, 1)], r"Module\(Conv2d\) fails on an input of \[1, 8, 6, 6\].*3 channels"),
        ([nn.MaxPool2d(2, return_indices=True)], "returns a tuple"),
        ([Module(lambda: 3)], "gave int, not a torch module"),
        ([nn.Flatten(), Conv(8)], r"needs a feature map, and is given a tensor of \[1, 288\]"),
        (["conv"], "neither a layer nor a torch module"),
    ],
)
def test_a_module_that_cannot_be_a_layer_is_named(layers, cause):
    with pytest.raises(InputError, match=cause):
        _ = Block(op("own", *layers), MAP).output


@dataclass(frozen=True)
class Plain(archfront.Space):
    name = "plain"
    choices = (range(3), range(3))
    classes: int = 3
    resolution: int = 32

    def unit(self, kernel, groups):
        return Conv(16, kernel, groups=groups), Norm(), Act()

    def wire(self):
        net = archfront.Layout(self.resolution)
        x = net.add(op("stem", Conv(16, 3, 2)), net.image)
        for gene in range(2):
            x = net.choose(gene, [op(f"{kind}", *self.unit(*kind)) for kind in [(1, 1), (3, 1), (3, 16)]], x)
        net.add(op("head", GlobalPool(), Classifier(self.classes), in_graph=False), x)
        return net


class OfModules(Plain):
    def unit(self, kernel, groups):
        return [unit(16, kernel, groups)]


def test_modules_score_as_the_layers_that_they_equal():
    archs, names = ["[0,1]", "[2,2]", "[1,2]"], "macs,params,memory,avg_deg,wedge,graph_score"
    plain, traced = (archfront.score(archs, space=space, objectives=names) for space in (Plain, OfModules))
    assert plain.iloc[:, :4].equals(traced.iloc[:, :4])
    np.testing.assert_allclose(traced.iloc[:, 4:], plain.iloc[:, 4:], rtol=0.02)


@pytest.mark.slow
def test_a_space_of_modules_is_searched_trained_and_exported(colours):
    run = archfront.search(space=OfModules, objectives="synflow,latency", budget=9, winners=1, out="run")
    assert run.winners.latency_measured[0] > 0
    assert run.winners.macs_counted[0] == archfront.score(run.winners.arch, space=OfModules, objectives="macs").macs[0]
    assert archfront.train(run, data=colours, epochs=15).top1[0] > 90
    exported = archfront.export(run, format="onnx", out="exported")
    assert exported.card["difference_from_torch"]["onnx"] < 1e-4
    guesses = archfront.predict("run/winners/winner-1.onnx", colours / "red")
    assert (guesses["class"] == "red").mean() > 0.9


def test_a_vit_is_timms_deit():
    space, theirs = Vit(), timm.create_model("deit_tiny_patch16_224").eval()
    ours, counted = space.module(space.parse(DEIT_TINY)), archfront.score(DEIT_TINY, objectives="macs,params")
    assert (counted.macs[0], counted.params[0]) == count_module(theirs, 224) == (1_253_683_200, 5_717_416)
    theirs.load_state_dict(dict(zip(theirs.state_dict(), ours.state_dict().values(), strict=True)))
    images = torch.randn(2, 3, 224, 224).numpy()
    np.testing.assert_allclose(as_forward(ours)(images), as_forward(theirs)(images), atol=1e-4)


def test_attention_joins_queries_and_keys_to_their_own_head_and_values_to_themselves():
    stage, shape = (Module(Attention, 2, 4),), Tokens(24, 9, 1)
    queries, keys, values = probe(stage, shape, seeded(0), 0, draws=200).mean(axis=0).reshape(3, 8, 8)
    assert (values == np.eye(8)).all()
    for chances in (queries, keys):
        assert chances == pytest.approx(np.kron(np.eye(2), np.full((4, 4), 0.5)), abs=0.15)
    assert channel_groups(stage, shape) == 2
    assert edge_statistics([(stage, shape)], 0)[stage, shape].probability == pytest.approx((4 + 1) / 12, abs=0.01)


@pytest.mark.slow
def test_the_fast_graph_of_a_vit_is_the_literal_one():
    space = Vit().surrogate(SurrogateSize())
    row = space.sample(1, np.random.default_rng(3))[0]
    fast, literal = expected_graph(space.layout(row)).totals(row[None])[0], convert(space.layout(row), row).totals()
    for compute in PROPERTIES.values():
        assert compute(Totals(*fast)) == pytest.approx(compute(literal), rel=0.02)


@pytest.mark.slow
def test_a_vits_graph_scores_are_called_unvalidated(cli):
    cli("search --space vit --objectives avg_deg,graph_score,macs --budget 300 --winners 0 --out run")
    assert all("unvalidated" in info["trust"] for info in archfront.Result("run").summary["objectives"][:2])
    assert len(read("run/trials.csv")) == 300
    assert "unvalidated" in cli("score run/front.csv --objectives wedge").err
    assert "unvalidated" in cli("graph --no-graphml --out graph", [DEIT_TINY]).err


@pytest.mark.slow
def test_a_vit_is_trained_and_exported(colours):
    run = archfront.search(
        space="vit", width=16, objectives="avg_deg,macs", budget=20, winners=1, data=colours, epochs=4
    )
    assert run.winners.top1[0] > 90
    assert max(archfront.export(run, format="onnx,torch", out="exported").card["difference_from_torch"].values()) < 1e-4


def test_the_keys_of_a_vits_blocks():
    """Device profiles store them. They hold torch's description of a norm, which newer versions end with its bias."""
    stored = "81604d969ccd5ce8" if "bias" in nn.LayerNorm(1).extra_repr() else "f4545307f9614dcf"
    assert digest("\n".join(block.key for block in Vit().wire(192).blocks)) == stored
