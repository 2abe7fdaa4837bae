import numpy as np
import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from archfront import InputError
from archfront.layers import Act, Classifier, Conv, FactorizedReduce, GlobalPool, Norm, Pool, SqueezeExcite, Zero
from archfront.network.layers import Module, SameConv
from archfront.network.module import build_layer
from archfront.network.shapes import Shape


def any_layer(rng):
    def size(most):
        return int(rng.integers(1, most + 1))

    convolution = (2 * size(3), (size(4), size(5)), (size(3), size(3)), size(2), size(2))
    choices = [
        Conv(*convolution),
        SameConv(*convolution),
        Pool("avg", size(5), size(4)),
        Pool("max", size(5), size(4)),
        Zero(size(3), size(8)),
        FactorizedReduce(size(5)),
        SqueezeExcite(size(3), "silu", "sigmoid"),
        *(Norm(), GlobalPool(), Classifier(size(5))),
    ]
    return choices[rng.integers(len(choices))]


def test_every_layer_is_counted_as_it_is_built():
    rng = np.random.default_rng(0)
    for _ in range(400):
        layer, shape = any_layer(rng), Shape(4, *rng.integers(2, 12, size=2).tolist())
        module = build_layer(layer, shape).eval()
        with FlopCounterMode(display=False) as counter:
            output = module(torch.zeros(1, *shape))
        assert (*output.shape[1:], 1, 1)[:3] == layer.output(shape), (layer, shape)
        assert counter.get_total_flops() == 2 * layer.macs(shape)
        assert sum(parameter.numel() for parameter in module.parameters()) == layer.params(shape)


def test_an_activation_is_the_one_named():
    at_minus_one = {"relu": 0, "relu6": 0, "h_swish": -1 / 3, "silu": -0.268941, "gelu": -0.158655}
    for kind, value in at_minus_one.items():
        assert build_layer(Act(kind), Shape(1, 1, 1))(torch.tensor(-1.0)) == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Act("mish"), "unknown activation 'mish'"),
        (lambda: Pool("min"), "unknown kind of pooling"),
        (lambda: Conv(0), "channels is 0"),
        (lambda: Conv(8, 1.5), "kernel is 1.5"),
        (lambda: Conv(8, groups=2).output(Shape(3, 4, 4)), "groups do not divide"),
        (lambda: Pool("max", 2).output(Shape(3, 1, 1)), "does not fit"),
    ],
)
def test_what_cannot_be_built_is_refused(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_a_custom_layers_peak_holds_each_operations_input_and_output():
    layer = Module(torch.nn.Sequential(torch.nn.Conv2d(3, 8, 1), torch.nn.ReLU(), torch.nn.Conv2d(8, 2, 1)))
    assert layer.peak_elements(Shape(3, 4, 4)) == (8 + 2) * 4 * 4
