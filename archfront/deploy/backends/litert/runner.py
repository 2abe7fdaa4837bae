"""Run a `.tflite` file. It needs only numpy and ai-edge-litert, since kits take it to the device."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import ai_edge_litert
import numpy as np
from ai_edge_litert.interpreter import Interpreter

RUNTIME, PROVIDER = f"litert {ai_edge_litert.__version__}", "XNNPACK"


def providers() -> list[str]:
    return [PROVIDER]


class Network:
    def __init__(self, path: str, provider: str = PROVIDER, threads: int = 1) -> None:
        self._interpreter = Interpreter(model_content=Path(path).read_bytes(), num_threads=threads)
        self._interpreter.allocate_tensors()
        (self.input,), (self.output,) = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        sizes = self.input["shape"].tolist()
        self.shape = (sizes[0], sizes[3], *sizes[1:3]) if len(sizes) == 4 else tuple(sizes)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        """Floats with channels first, in and out."""
        self._feed(images)
        self._interpreter.invoke()
        found, (scale, zero) = self._interpreter.get_tensor(self.output["index"]), self.output["quantization"]
        found = found.transpose(0, 3, 1, 2) if found.ndim == 4 else found
        return (found.astype(np.float32) - zero) * scale if scale else found

    def repeated(self, images: np.ndarray) -> Callable[[], object]:
        """A function that runs it once more on these, and converts nothing."""
        self._feed(images)
        return self._interpreter.invoke

    def _feed(self, images: np.ndarray) -> None:
        values, (scale, zero) = images.transpose(0, 2, 3, 1) if images.ndim == 4 else images, self.input["quantization"]
        if scale:
            values = np.clip(np.rint(values / scale) + zero, -128, 127)
        self._interpreter.set_tensor(self.input["index"], values.astype(self.input["dtype"]))
