"""Run OpenVINO's `.xml` and `.bin`. It needs only numpy and openvino, since kits take it to the device."""

from __future__ import annotations

import os
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import numpy as np

# Otherwise importing OpenVINO sends telemetry.
os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")
openvino = import_module("openvino")

RUNTIME, PROVIDER = f"openvino {openvino.__version__.partition('-')[0]}", "CPU"
_core = openvino.Core()


def providers() -> list[str]:
    """Return the names of the devices that this runtime can use here."""
    return _core.available_devices


class Network:
    """A loaded network that takes float NCHW images of `shape` and returns logits."""

    def __init__(self, path: str, provider: str = PROVIDER, threads: int = 1) -> None:
        model = _core.read_model(Path(path).read_bytes(), Path(path).with_suffix(".bin").read_bytes())
        # By default OpenVINO computes in 16 bits on processors that can.
        options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False}
        self._request = _core.compile_model(
            model, provider, options if provider == "CPU" else {}
        ).create_infer_request()
        self.shape = tuple(model.input(0).shape)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return self._request.infer([images])[0]

    def repeated(self, images: np.ndarray) -> Callable[[], object]:
        """Return a function that runs the network on these images, with no conversion of input or output."""
        self(images)
        return lambda: self._request.infer(share_outputs=True)
