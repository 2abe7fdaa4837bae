"""A timing is recorded under the device that did the work."""

import importlib.metadata
from pathlib import Path

import onnxruntime
import pytest
import torch

from archfront.common import versions
from archfront.deploy.runtime import Runtime
from archfront.deploy.spec import single_block
from archfront.deploy.time_networks import CPU
from archfront.network.blocks import Block, op
from archfront.network.layers import Conv
from archfront.network.shapes import Shape

CUDA = "CUDAExecutionProvider"


@pytest.fixture
def cuda_that_cannot_start(monkeypatch):
    """As under onnxruntime-gpu with no driver: the provider is listed, and sessions open on the CPU."""
    session = onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(onnxruntime, "InferenceSession", lambda *given, providers: session(*given, providers=[CPU]))


def test_a_provider_that_falls_back_is_refused(cuda_that_cannot_start, cli):
    assert f"{CUDA} falls back to the CPU" in cli("profile --space nb201 --provider", CUDA, status=2).err
    assert not Path("profile.json").exists()


def test_a_provider_that_does_the_work_is_timed(monkeypatch):
    monkeypatch.setattr("archfront.deploy.time_networks.CPU", "some other provider")
    call = Runtime().timed_call(single_block(Block(op("any", Conv(4)), Shape(3, 8, 8))))
    assert call()[0].shape == (1, 4, 8, 8)


@pytest.mark.parametrize("runtime", [Runtime(provider=CUDA), Runtime(name="torch", provider="cuda")])
def test_only_a_gpu_providers_fingerprint_follows_the_gpu(monkeypatch, runtime):
    fingerprints = []
    for gpu in ("T4", "H100", None):
        monkeypatch.setattr(torch.cuda, "is_available", lambda gpu=gpu: bool(gpu))
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda gpu=gpu: gpu)
        fingerprints.append((Runtime().fingerprint(), runtime.fingerprint()))
    on_cpu, on_gpu = zip(*fingerprints, strict=True)
    assert len(set(on_cpu)) == 1
    assert len(set(on_gpu)) == 3
    assert on_gpu[-1] == ""


def test_onnxruntime_may_be_distributed_under_another_name(monkeypatch):
    before = Runtime().fingerprint()
    monkeypatch.setattr(versions, "version", lambda name: importlib.metadata.version(name.replace("runtime", "-none")))
    assert versions.library_versions()["onnxruntime"] == importlib.metadata.version("onnxruntime")
    assert Runtime().fingerprint() == before
