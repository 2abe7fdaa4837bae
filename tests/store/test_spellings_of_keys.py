"""Stored files are found by these texts. Each literal is what commit 4613b67 gave."""

import numpy as np
import pytest

from archfront import layers
from archfront.common.files import digest
from archfront.deploy import runtime
from archfront.network.blocks import Block
from archfront.network.shapes import Shape
from archfront.spaces.catalogue import SPACES

NAMES_AND_KEYS = {
    "ofa": ("8786fbe8976349f8", "befe764da3beb4f5"),
    "darts": ("0e3857c9d5b90d61", "ae28ed61b36c686b"),
    "nb201": ("bb731d9424053425", "77e1ffb883ba9248"),
    "transnas": ("f5aeebb38de27eef", "fd2ab0b65954ff97"),
    "nds-enas": ("fc5287740ec77724", "d3e7fa9cd90a6f71"),
    "nds-amoeba": ("524bf90f5ffbc28e", "76f10306afce716f"),
    "nds-nasnet": ("b8744eab37a579e6", "c056119374bb5cea"),
    "nds-darts": ("59aba5c8f89d83e2", "6164bd40dcf5c067"),
}


def test_a_blocks_key():
    every_layer = layers.op(
        "any name",
        layers.Conv(8, (1, 7), (1, 2)),
        layers.Norm(),
        layers.Act("h_swish"),
        layers.Pool("max"),
        layers.Zero(),
        layers.FactorizedReduce(4),
        layers.SqueezeExcite(2),
        layers.GlobalPool(),
        layers.Classifier(10),
    )
    assert Block(every_layer, Shape(3, 32, 32)).key == (
        "3x32x32 Conv(8,(1, 7),(1, 2),1,1) Norm() Act(h_swish) Pool(max,3,1) Zero(1,None) FactorizedReduce(4) "
        "SqueezeExcite(2) GlobalPool() Classifier(10)"
    )


@pytest.mark.parametrize("name", NAMES_AND_KEYS)
def test_the_names_of_a_spaces_weights_and_blocks(name):
    space = SPACES[name]()
    genes = space.sample(1, np.random.default_rng(0))[0]
    tensors = " ".join(f"{key}{list(tensor.shape)}" for key, tensor in space.module(genes).state_dict().items())
    assert tensors.startswith("blocks.1.0.weight")
    keys = "\n".join(block.key for block in space.layout(genes).blocks)
    assert (digest(tensors), digest(keys)) == NAMES_AND_KEYS[name]


def test_a_runtimes_description_and_fingerprint(monkeypatch):
    assert runtime.Runtime().description == "onnxruntime CPUExecutionProvider, float32, 1 thread, batch 1"
    monkeypatch.setattr(runtime, "processor_name", lambda: "Some CPU")
    monkeypatch.setattr("onnxruntime.__version__", "1.20.0")
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    monkeypatch.setattr("platform.system", lambda: "Linux")
    assert runtime.Runtime().fingerprint() == "4735f5b5caeba068"
