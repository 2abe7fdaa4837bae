import numpy as np
import pytest
import torch
from timm_support import random_timm_model

import archfront
from archfront import InputError
from archfront.deploy.onnx_graph import count_file, graph_as_onnx
from archfront.deploy.spec import untrained
from archfront.network.shapes import Shape
from archfront.pruning.architecture import units_of, unpruned_arch
from archfront.pruning.conversion import feature_extractor, to_module
from archfront.pruning.space import Pretrained
from archfront.pruning.timm_families import fold_model
from archfront.training.ridge import Head

ARCH = "mobilenetv3_small_100@96:4s,3,0,2s,4s,1:3d"
SLOW = ["mobilenetv3_large_100", "mobilenetv2_100", "efficientnet_b0", "resnet18", "resnet26d", "tf_efficientnet_lite0"]


@pytest.mark.parametrize(
    "name",
    ["mobilenetv3_small_100", "mobilenetv4_conv_small", "test_efficientnet"]
    + [pytest.param(name, marks=pytest.mark.slow) for name in SLOW],
)
@torch.no_grad()
def test_the_unpruned_network_gives_timms_logits(name):
    model, images = random_timm_model(name), torch.randn(4, 3, 66, 66)
    arch, weights, classifier = unpruned_arch(name, Shape(3, 66, 66)), fold_model(name, model), model.get_classifier()
    head = Head(
        torch.zeros(classifier.in_features), torch.ones(classifier.in_features), classifier.weight.T, classifier.bias
    )
    expected = model(images)
    tolerance = 1e-3 * float(expected.abs().max())
    assert expected.std(dim=0).mean() > 10 * tolerance
    assert torch.allclose(to_module(arch, weights, head, images)(images), expected, atol=tolerance)
    assert torch.allclose(head(feature_extractor(arch, weights)(images)), expected, atol=tolerance)


def test_an_unpruned_model_has_its_published_size():
    text = unpruned_arch("mobilenetv3_small_100", Shape(3, 224, 224)).text
    scored = archfront.score(text, objectives="macs,params")
    # A norm carries the bias of the layer after the pooling, and brings a scale of its own.
    assert (scored.macs[0], scored.params[0]) == (56_510_400, 2_542_856 + 1024)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("vit_tiny_patch16_224", "cannot be searched"),
        ("mixnet_s", "the layer ModuleDict|MixedConv2d"),
        ("nope", "no model"),
    ],
)
def test_other_models_are_refused_by_name(name, reason):
    with pytest.raises(InputError, match=f"(?=.*{name})(?=.*({reason}))"):
        units_of(name)


def test_sampled_networks_round_trip_and_have_the_right_counts_and_widths():
    space = Pretrained(classes=7)
    genes = space.sample(12, np.random.default_rng(0))
    assert [space.parse(text) for text in space.texts(genes)] == genes.tolist() == space.canonical(genes).tolist()
    counts = space.summed(lambda block: (block.macs, block.params))(genes)
    assert [
        list(count_file(graph_as_onnx(untrained(space.layout(row), row).graph))) for row in genes
    ] == counts.tolist()
    narrowed = {unit.inner_channels(width) for unit in units_of("mobilenetv3_large_100") for width in (1, 2, 3)}
    assert all(width % 16 == 0 for width in narrowed)


def test_the_first_generation_is_a_grid_of_depths_that_narrows_only_the_smaller_resolution():
    space = Pretrained(models=("mobilenetv3_small_100",), resolutions=(64, 96))
    archs = [space.decode(row) for row in space.search_guide().first_generation]
    assert [len(arch.configs) - 1 for arch in archs] == [13, 11, 10, 8, 6, 5] * 4
    assert [(arch.resolution, *arch.configs[4]) for arch in archs[::6]] == [
        (64, 4, True),
        (96, 4, True),
        (64, 4, False),
        (64, 3, False),
    ]


def test_a_text_that_no_network_has_is_refused_with_the_nearest():
    with pytest.raises(InputError, match="the nearest is mobilenetv3_small_100@96:4s,4:2"):
        Pretrained().parse("mobilenetv3_small_100@96:4s,0s:4")
    with pytest.raises(InputError, match="resolution is 16"):
        Pretrained().parse(ARCH.replace("96", "16"))


def test_a_pruned_network_has_every_data_free_objective():
    scored = archfront.score([ARCH, ARCH.replace(",1:", ",4:")], objectives="avg_deg,graph_score,macs,memory")
    assert (scored.iloc[0, 1:] < scored.iloc[1, 1:]).tolist()[:3] == [True] * 3
