"""ONNX files that are written without torch must match the torch modules."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
import timm

from archfront.deploy.backends.backend import as_forward, difference_from_torch
from archfront.deploy.backends.onnx_runtime import OnnxRuntime
from archfront.deploy.devices.counting import count_module
from archfront.deploy.devices.reference_models import REFERENCE_MODELS, SIZE
from archfront.deploy.onnx_graph import count_file, graph_as_onnx
from archfront.deploy.spec import single_block, untrained
from archfront.network import layers
from archfront.network.blocks import Block, op
from archfront.network.shapes import Shape
from archfront.spaces.catalogue import SPACES


def loaded(content):
    return OnnxRuntime().load({".onnx": content})


def with_learned_norms(spec, rng):
    """Perturb the norms, since an untrained one is the identity and any folding formula would pass."""
    vectors = {name: each for name, each in spec.tensors.items() if each.ndim == 1}
    shifted = {name: each + rng.uniform(0, 0.2, len(each)).astype("f") for name, each in vectors.items()}
    return replace(spec, tensors=spec.tensors | shifted)


def any_layer(rng):
    def size(most):
        return int(rng.integers(1, most + 1))

    convolution = (2 * size(3), (size(4), size(5)), (size(3), size(3)), size(2), size(2))
    act = str(rng.choice(["relu", "relu6", "h_swish", "silu", "gelu"]))
    choices = [
        layers.Conv(*convolution),
        layers.SameConv(*convolution),
        layers.Pool("avg", size(5), size(4)),
        layers.Pool("max", size(5), size(4)),
        layers.Zero(size(3), size(8)),
        layers.FactorizedReduce(size(5)),
        layers.SqueezeExcite(size(3), act, str(rng.choice(["sigmoid", "h_sigmoid"]))),
        *(layers.Act(act), layers.Norm(), layers.GlobalPool(), layers.Classifier(size(5))),
    ]
    return choices[rng.integers(len(choices))]


def test_every_layer_computes_and_counts_as_its_module():
    rng = np.random.default_rng(0)
    for _ in range(250):
        layer, shape = any_layer(rng), Shape(4, *rng.integers(2, 12, size=2).tolist())
        norm = [layers.Norm()] if rng.integers(2) and not isinstance(layer, layers.Classifier) else []
        block = Block(op("any", layer, *norm), shape)
        spec = with_learned_norms(single_block(block), rng)
        content, images = graph_as_onnx(spec.graph), 4 * rng.standard_normal((1, *shape), dtype="f")
        onnx.checker.check_model(content, full_check=True)
        expected = as_forward(spec.module())(images)
        np.testing.assert_allclose(loaded(content)(images), expected, atol=1e-4, err_msg=block.key)
        assert count_file(content) == (block.macs, block.params)


@pytest.mark.parametrize(
    "name", [name if name in ("ofa", "nb201") else pytest.param(name, marks=pytest.mark.slow) for name in SPACES]
)
def test_a_spaces_onnx_file_matches_its_module(name):
    space, rng = SPACES[name](), np.random.default_rng(0)
    genes = space.sample(1, rng)
    spec = with_learned_norms(untrained(space.layout(genes[0]), genes[0]), rng)
    content = graph_as_onnx(spec.graph)
    assert difference_from_torch(name, loaded(content), spec.module(), spec.input_shape) < 1e-4
    if not spec.layout.has_custom_layers:
        assert count_file(content) == tuple(space.summed(lambda block: (block.macs, block.params))(genes)[0])


@pytest.mark.parametrize("name", ["ofa", pytest.param("darts", marks=pytest.mark.slow)])
def test_untrained_logits_are_of_a_usual_size_and_depend_on_the_image(name):
    space = SPACES[name]()
    genes = space.extremes()[1]
    spec = untrained(space.layout(genes), genes)
    forward = loaded(graph_as_onnx(spec.graph))
    first, second = map(forward, np.random.default_rng(0).standard_normal((2, 1, *spec.input_shape), dtype="f"))
    assert 0.01 < first.std() < 100
    assert np.abs(first - second).max() > 0.003 * np.abs(first).max()


@pytest.mark.slow
@pytest.mark.parametrize("name", REFERENCE_MODELS)
def test_a_reference_model_matches_timm(name):
    model, theirs = REFERENCE_MODELS[name], timm.create_model(name).eval()
    spec = untrained(model.layout())
    macs, params = count_file(content := graph_as_onnx(spec.graph))
    assert (macs, params + model.omitted_params) == count_module(theirs, SIZE)
    if model.omitted_params:
        theirs.conv_head.bias = None
    ours = spec.module().state_dict().values()
    theirs.load_state_dict(dict(zip(theirs.state_dict(), ours, strict=True)))
    assert difference_from_torch(name, loaded(content), theirs, spec.input_shape) < 1e-4
