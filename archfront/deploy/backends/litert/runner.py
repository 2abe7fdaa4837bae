"""Run a `.tflite` file. It needs only numpy and ai-edge-litert, since kits take it to the device."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

import ai_edge_litert
import numpy as np
from ai_edge_litert.interpreter import Interpreter

RUNTIME, PROVIDER = f"litert {ai_edge_litert.__version__}", "XNNPACK"


def providers() -> list[str]:
    """Return the names of the devices that this runtime can use here."""
    return [PROVIDER]


class Network:
    """A loaded network that takes float NCHW images of `shape` and returns logits."""

    def __init__(self, path: str, provider: str = PROVIDER, threads: int = 1) -> None:
        self._interpreter = Interpreter(model_content=Path(path).read_bytes(), num_threads=threads)
        self._interpreter.allocate_tensors()
        (self.input,), (self.output,) = self._interpreter.get_input_details(), self._interpreter.get_output_details()
        sizes = self.input["shape"].tolist()
        self.shape = (sizes[0], sizes[3], *sizes[1:3]) if len(sizes) == 4 else tuple(sizes)

    def __call__(self, images: np.ndarray) -> np.ndarray:
        self._feed(images)
        self._interpreter.invoke()
        output, (scale, zero) = self._interpreter.get_tensor(self.output["index"]), self.output["quantization"]
        output = output.transpose(0, 3, 1, 2) if output.ndim == 4 else output
        return (output.astype(np.float32) - zero) * scale if scale else output

    def repeated(self, images: np.ndarray) -> Callable[[], object]:
        """Return a function that runs the network on these images, with no conversion of input or output."""
        self._feed(images)
        return self._interpreter.invoke

    def _feed(self, images: np.ndarray) -> None:
        values = images.transpose(0, 2, 3, 1) if images.ndim == 4 else images
        scale, zero = self.input["quantization"]
        if scale:
            values = np.clip(np.rint(values / scale) + zero, -128, 127)
        self._interpreter.set_tensor(self.input["index"], values.astype(self.input["dtype"]))
