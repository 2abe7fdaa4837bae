"""The contract that every backend keeps."""

import sys

import numpy as np
import pytest
import torch
from support import installed

from archfront import InputError
from archfront.deploy.backends.backend import as_forward, difference_from_torch, size_of
from archfront.deploy.backends.catalogue import every_backend, find_backend
from archfront.deploy.runtime import Runtime
from archfront.deploy.spec import single_block, untrained
from archfront.network import layers
from archfront.network.blocks import Block, op
from archfront.network.layers import Act, Classifier, Conv, GlobalPool, Norm, SqueezeExcite
from archfront.network.shapes import Shape

SHAPE = Shape(1, 8, 10)
BLOCK = single_block(Block(op("any", Conv(4), Norm()), SHAPE))
SMALL = (Conv(16, 3, 2), Norm(), Act("h_swish"), SqueezeExcite(4), Conv(16, 3, groups=16), Norm(), Act())
RUNNING = [name for name, backend in every_backend().items() if backend.can_run and backend.timed_precisions]
WITH_INT8 = [name for name in RUNNING if "int8" in every_backend()[name].precisions]


def network(*stage, shape=SHAPE, seed=0):
    return untrained(single_block(Block(op("any", *stage, Classifier(5)), shape)).layout, seed=seed)


def images_for(spec, count=40):
    """Return random images that differ in brightness, which global pooling does not average away."""
    rng = np.random.default_rng(0)
    return (rng.normal(size=(count, *spec.input_shape)) + rng.normal(size=(count, 1, 1, 1))).astype("f")


def error_of(forward, spec, images):
    expected = as_forward(spec.module())(images)
    return np.std(np.concatenate([forward(image[None]) for image in images]) - expected) / expected.std()


@pytest.mark.parametrize("name", RUNNING)
def test_each_precision_matches_torch_and_the_cards_usage_code(name, tmp_path):
    backend, spec = installed(name), network(*SMALL, GlobalPool())
    images = images_for(spec)
    for precision in backend.precisions:
        files = backend.with_metadata(backend.write(spec.at(precision, images)), arch="any")
        loaded = backend.open(path := backend.save(files, tmp_path / "it's"))
        assert loaded.shape == SHAPE
        assert error_of(loaded.forward, spec, images) < (1e-5 if precision == "float32" else 0.04)
        exec(backend.usage(str(path), precision), names := {"np": np, "pixels": images[0].transpose(1, 2, 0)})
        assert np.corrcoef(names["logits"], loaded.forward(images[:1])[0])[0, 1] > 0.9999


WITH_GELU = (Conv(6, 3), Act("gelu"))
EVERY_LAYER = [
    (Conv(6, (3, 2), (2, 1), groups=2), Norm(), Act("relu6"), layers.Pool("avg", 3, 2)),
    (layers.SameConv(4, 3, 2, groups=4), Act("silu"), layers.Pool("max", 2, 2), Norm(), Act()),
    (Act(), Conv(4, 3, dilation=2, groups=4), layers.Pool("max", 3, 2), layers.Pool("avg", 3, 1)),
    (layers.FactorizedReduce(5), SqueezeExcite(3, "silu", "sigmoid"), Act("h_swish")),
    (Conv(8, groups=4), Norm(), Act(), layers.MomentPool()),
]


@pytest.mark.parametrize("name", WITH_INT8)
def test_every_layer_is_written_in_float_and_int8(name):
    backend = installed(name)
    for stage in EVERY_LAYER if name == "micro" else [*EVERY_LAYER, WITH_GELU]:
        spec = network(*stage, shape=Shape(4, 7, 10))
        images = images_for(spec)
        assert error_of(backend.load(backend.write(spec)), spec, images[:4]) < 1e-4, stage
        assert error_of(backend.load(backend.write(spec.at("int8", images))), spec, images) < 0.1, stage


@pytest.mark.parametrize("name", WITH_INT8)
def test_an_int8_file_for_timing_is_as_small_as_the_one_that_ships(name):
    backend, spec = installed(name), network(Conv(128), Act(), Conv(256, 3), Norm(), Act("h_swish"), GlobalPool())
    models = spec, spec.at("int8"), spec.at("int8", images_for(spec, 4))
    in_float, timed, shipped = (size_of(backend.write(model)) for model in models)
    assert shipped == pytest.approx(timed, rel=0.01)
    assert shipped < 0.3 * in_float


@pytest.mark.parametrize("name", RUNNING)
def test_another_networks_file_fails_the_check(name):
    backend, other = installed(name), network(*SMALL, seed=1).module()
    with pytest.raises(RuntimeError, match="differ from torch's"):
        difference_from_torch(name, backend.load(backend.write(network(*SMALL))), other, SHAPE)


@pytest.mark.parametrize("name", RUNNING)
def test_timing_restores_torchs_thread_count(name):
    backend, threads = installed(name), torch.get_num_threads()
    for precision in backend.precisions:
        runtime = Runtime(name=name, provider=backend.default_provider, precision=precision, threads=threads + 1)
        with runtime.timing():
            runtime.timed_call(BLOCK)()
            runtime.timed_call(single_block(Block(op("none", layers.Zero(2, 3)), SHAPE)))()
        assert torch.get_num_threads() == threads
        assert runtime.fingerprint()


@pytest.mark.parametrize("name", RUNNING)
def test_an_unknown_provider_is_named(name):
    installed(name)
    with pytest.raises(InputError, match="abacus"):
        Runtime(name=name, provider="abacus").timed_call(BLOCK)


@pytest.mark.parametrize("name", [name for name, backend in every_backend().items() if backend.packages])
def test_a_missing_extra_is_reported_with_its_install_command(name, monkeypatch):
    monkeypatch.setitem(sys.modules, every_backend()[name].packages[0], None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{name}\]'"):
        find_backend(name)
    assert not Runtime(name=name).fingerprint()


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in RUNNING if name != "micro"])
def test_a_torch_module_goes_through_the_converter(name):
    backend = installed(name)
    spec = network(Conv(8, 3), layers.Module(torch.nn.Conv2d, 8, 8, 1), layers.Module(torch.nn.Tanh), GlobalPool())
    images, precision = images_for(spec), "float32" if name in ("torch", "ncnn") else "int8"
    forward = backend.load(backend.write(spec.at(precision, images)))
    assert error_of(forward, spec, images) < (0.1 if precision == "int8" else 1e-4)
