import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper
from support import installed

from archfront.common.errors import InputError
from archfront.datasets.images import Images
from archfront.deploy.backends.backend import as_forward
from archfront.deploy.backends.onnx_runtime import OnnxRuntime, quantised
from archfront.deploy.graph import Node, QuantParams, with_convolutions
from archfront.deploy.int8.calibration import AS_WRITTEN, calibrated
from archfront.deploy.int8.operators import MAX_WEIGHT, with_int8_weight
from archfront.deploy.int8.regression import with_fitted_weight
from archfront.deploy.int8.simulation import apply_operator, fake_quantise_
from archfront.deploy.onnx_graph import graph_as_onnx
from archfront.deploy.spec import single_block, untrained
from archfront.network.blocks import Block, op
from archfront.network.layers import Act, Classifier, Conv
from archfront.network.layout import Layout
from archfront.network.shapes import Shape
from archfront.training.accuracy import accuracies


def test_int8_sums_do_not_saturate():
    """The largest weights on the largest inputs overflow 16 bits on x86 processors without VNNI."""
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 32, 4, 4]) for name in ("images", "logits")]
    weights = numpy_helper.from_array(np.ones((32, 32, 1, 1), dtype=np.float32), "weights")
    node = helper.make_node("Conv", ["images", "weights"], ["logits"], kernel_shape=[1, 1])
    graph = helper.make_graph([node], "sum", ends[:1], ends[1:], [weights])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    images = np.ones((1, 32, 4, 4), dtype=np.float32)
    summed = OnnxRuntime().load({".onnx": quantised(model.SerializeToString(), [images])})(images)
    assert np.allclose(summed, 32 * images, rtol=0.02)


def test_tied_logits_go_to_the_earlier_class():
    def tied_logits(_image):
        return torch.zeros(10, 1, 1)

    images = Images(np.zeros((4, 2, 2), dtype=np.uint8), np.array([0, 0, 4, 5]))
    assert accuracies([torch.nn.Flatten()], images, tied_logits)[0][:2] == (50, 75)


def test_channels_of_very_different_sizes_survive_a_hard_swish():
    """As in the stem of a MobileNetV3: the convolution after the swish magnifies the quiet channels again."""
    stage = Conv(8, 3), Act("h_swish"), Conv(8, 3, groups=8), Act(), Classifier(4)
    spec = single_block(Block(op("stem", *stage), Shape(3, 6, 6)))
    sizes = np.geomspace(0.05, 10, 8, dtype=np.float32)[:, None, None, None]
    spec.tensors["blocks.1.0.weight"] *= sizes
    spec.tensors["blocks.1.2.weight"] /= sizes
    images = np.random.default_rng(0).standard_normal((80, 3, 6, 6), dtype=np.float32)
    backend, expected = OnnxRuntime(), as_forward(spec.module())(images[60:])
    ours = backend.write(spec.at("int8", images[:60]))
    plain = {".onnx": quantised(graph_as_onnx(spec.graph), images[:60, None])}
    found = (np.concatenate(list(map(backend.load(files), images[60:, None]))) for files in (ours, plain))
    our_error, plain_error = (np.std(logits - expected) / expected.std() for logits in found)
    assert our_error < 0.1 < plain_error


def test_quiet_channels_survive_a_hard_swish_that_a_residual_block_follows():
    """As in MobileNetV3 large, where the sum shares the swish's channels."""
    layout = Layout(6)
    stem = layout.add(op("stem", Conv(8, 3), Act("h_swish")), Layout.image)
    branch = layout.add(op("branch", Conv(8, 3, groups=8), Act(), Conv(8)), stem)
    layout.add(op("head", Conv(8), Act(), Classifier(4)), layout.sum(branch, stem))
    spec, sizes = untrained(layout), np.geomspace(0.05, 10, 8, dtype=np.float32)[:, None, None, None]
    spec.tensors["blocks.1.0.weight"] *= sizes
    spec.tensors["blocks.2.0.weight"] /= sizes
    spec.tensors["blocks.2.2.weight"] *= sizes
    spec.tensors["blocks.4.0.weight"] /= sizes.reshape(1, -1, 1, 1)
    images = np.random.default_rng(0).standard_normal((80, 3, 6, 6), dtype=np.float32)
    backend, expected = OnnxRuntime(), as_forward(spec.module())(images[60:])
    logits = np.concatenate(list(map(backend.load(backend.write(spec.at("int8", images[:60]))), images[60:, None])))
    assert np.std(logits - expected) / expected.std(axis=0).mean() < 0.1


def test_int8_convolutions_have_integer_biases():
    """With float ones, older releases of ONNX Runtime compute the convolution in float."""
    spec = single_block(Block(op("stem", Conv(8, 3), Act("h_swish"), Classifier(4)), Shape(3, 6, 6)))
    graph = onnx.load_from_string(OnnxRuntime().write(spec.at("int8"))[".onnx"]).graph
    kinds = {tensor.name: tensor.data_type for tensor in graph.initializer}
    stored = {node.output[0]: kinds.get(node.input[0]) for node in graph.node if node.op_type == "DequantizeLinear"}
    assert {stored.get(node.input[2]) for node in graph.node if node.op_type in ("Conv", "Gemm")} == {TensorProto.INT32}


def test_calibration_corrects_each_channels_mean():
    graph = single_block(Block(op("any", Conv(8, 3)), Shape(3, 6, 6))).graph
    images = np.random.default_rng(0).normal(5, 1, (16, 3, 6, 6)).astype("f")
    image, convolution = calibrated(graph, images)
    found = apply_operator(convolution, [fake_quantise_(torch.tensor(images), image.quant)])
    expected = apply_operator(with_convolutions(graph)[1], [torch.tensor(images)])
    np.testing.assert_allclose(found.mean(dim=(0, 2, 3)), expected.mean(dim=(0, 2, 3)), atol=1e-4)


def test_biases_make_up_for_the_rounding_of_the_runtime_that_runs_them():
    """Like a plain background, most pixels have one value, which ncnn and the others round differently."""
    spec = single_block(Block(op("any", Conv(8, 3)), Shape(3, 6, 6)))
    images = np.full((16, 3, 6, 6), 0.37, dtype="f")
    images[0, :, 0, 0] = -1, 30, 4
    expected = as_forward(spec.module())(images).mean(axis=(0, 2, 3))
    backend = installed("ncnn")
    found = np.stack(list(map(backend.load(backend.write(spec.at("int8", images))), images[:, None])))
    np.testing.assert_allclose(found.reshape(16, 8, -1).mean(axis=(0, 2)), expected, atol=1e-3)


@pytest.mark.parametrize(("channels", "quantised_layers"), [(16, 1), (24, 3)])
def test_ncnn_leaves_narrow_separable_convolutions_in_float(channels, quantised_layers):
    stage = Conv(channels, 3), Act(), Conv(channels, 3, groups=channels), Act(), Conv(8)
    files = installed("ncnn").write(single_block(Block(op("any", *stage), Shape(3, 6, 6))).at("int8"))
    assert files[".param"].count(b" 8=") == quantised_layers


def test_the_classifier_is_refitted_to_the_features_that_the_runtime_computes():
    """This runtime mixes its features, which no scale for each feature can undo."""
    spec = single_block(Block(op("any", Conv(4), Classifier(3)), Shape(3, 1, 1)))
    images = np.random.default_rng(0).standard_normal((100, 3, 1, 1), dtype="f")

    def load(graph):
        forward = OnnxRuntime().load({".onnx": graph_as_onnx(graph)})
        return lambda image: forward(image) + 0.5 * np.roll(forward(image), 1, axis=1)

    *body, head = calibrated(spec.graph, images, AS_WRITTEN._replace(load=load))
    features = np.concatenate(list(map(load(body), images[:, None])))
    logits = apply_operator(head, [torch.tensor(features)]).flatten(1).numpy()
    expected = as_forward(spec.module())(images)
    assert np.std(logits - expected) < 0.05 * expected.std()


def test_weights_on_correlated_inputs_make_up_for_each_others_rounding():
    rng, quant = np.random.default_rng(0), QuantParams(0.1, 0)
    inputs = rng.standard_normal((2000, 4), dtype="f") @ rng.standard_normal((4, 64), dtype="f")
    weight = rng.standard_normal((8, 64), dtype="f")
    node = Node("conv", (0,), Shape(8, 1, 1), weight[..., None, None], np.zeros(8, "f"), quant=quant)
    fitted = with_fitted_weight(node, quant, torch.tensor(inputs), torch.tensor(inputs @ weight.T))
    in_turn, nearest = (
        np.std(inputs @ (each.float_weight[..., 0, 0] - weight).T) for each in (fitted, with_int8_weight(node, quant))
    )
    assert in_turn < 0.5 * nearest
    assert np.abs(fitted.weight).max() <= MAX_WEIGHT


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("tensor", ["blocks.1.0.weight", "blocks.1.2.1.weight"])
def test_a_network_that_is_not_finite_is_refused(tensor, value):
    spec = single_block(Block(op("any", Conv(4), Act(), Classifier(3)), Shape(3, 1, 1)))
    spec.tensors[tensor].flat[0] = value
    with pytest.raises(InputError, match="not finite numbers"):
        calibrated(spec.graph, np.random.default_rng(0).standard_normal((50, 3, 1, 1), dtype="f"))
