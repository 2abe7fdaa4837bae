"""The contract that every back end keeps."""

import numpy as np
import pytest
import torch

from archfront import InputError
from archfront.backends.backend import as_forward, difference_from_torch
from archfront.backends.blueprint import lone_block
from archfront.backends.catalogue import BACKENDS, find_backend
from archfront.backends.runtime import Runtime
from archfront.layers import Act, Classifier, Conv, GlobalPool, Norm, SqueezeExcite
from archfront.spaces.layers import Block, Shape, op
from archfront.spaces.network import build_layers

SHAPE = Shape(3, 8, 8)
BLOCK = lone_block(Block(op("any", Conv(4), Norm()), SHAPE))

pytestmark = pytest.mark.parametrize("name", BACKENDS)


def small_network(seed=0):
    torch.manual_seed(seed)
    return build_layers((Conv(16, 3), Norm(), Act(), SqueezeExcite(4), GlobalPool(), Classifier(5)), SHAPE).eval()


def test_each_precision_computes_what_torch_does(name):
    backend, network = find_backend(name), small_network()
    images = np.random.default_rng(0).standard_normal((8, *SHAPE), dtype=np.float32)
    for precision in backend.files:
        forward = backend.load(backend.labelled(backend.write(network, SHAPE, precision, images), arch="any"))
        tolerance = 1e-5 if precision == "float32" else 0.02
        assert forward(images[:1]) == pytest.approx(as_forward(network)(images[:1]), abs=tolerance)


def test_another_networks_file_fails_the_check(name):
    backend = find_backend(name)
    content, difference = backend.checked(small_network(), SHAPE)
    assert difference < 1e-5
    with pytest.raises(RuntimeError, match="differ from torch's"):
        difference_from_torch(name, backend.load(content), small_network(seed=1), SHAPE)


def test_timing_leaves_torchs_threads_as_they_were(name):
    backend, threads = find_backend(name), torch.get_num_threads()
    runtime = Runtime(name=name, provider=backend.default_provider, threads=threads + 1, batch=2)
    with backend.timing(runtime):
        backend.timed_call(BLOCK, runtime)()
    assert torch.get_num_threads() == threads
    assert runtime.fingerprint()


def test_an_unknown_provider_is_named(name):
    with pytest.raises(InputError, match="abacus"):
        find_backend(name).timed_call(BLOCK, Runtime(name=name, provider="abacus"))
