"""Run a `.tflite` file in LiteRT for Microcontrollers. It needs only numpy and tflite-micro.

As a script it runs a file once, and reports what it allocated: python runner.py FILE [ARENA_BYTES]
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tflite_micro

RUNTIME, PROVIDER = f"micro {tflite_micro.__version__}", "reference"
# The system provides only the pages that are touched.
AMPLE_ARENA = 2**28


def providers() -> list[str]:
    """Return the names of the sets of kernels that this runtime has here."""
    return [PROVIDER]


class Network:
    """A loaded network that takes float NCHW images of `shape` and returns logits."""

    def __init__(self, path: str, provider: str = PROVIDER, threads: int = 1, arena: int = AMPLE_ARENA) -> None:
        self.interpreter = tflite_micro.runtime.Interpreter.from_bytes(Path(path).read_bytes(), arena_size=arena)
        self.input, self.output = self.interpreter.get_input_details(0), self.interpreter.get_output_details(0)
        batch, height, width, channels = self.input["shape"].tolist()
        self.shape = batch, channels, height, width

    def __call__(self, images: np.ndarray) -> np.ndarray:
        self.repeated(images)()
        output = self.interpreter.get_output(0)
        if output.dtype == np.int8:
            scale, zero = _quantisation(self.output)
            output = (output.astype(np.float32) - zero) * scale
        return output.transpose(0, 3, 1, 2) if output.ndim == 4 else output

    def repeated(self, images: np.ndarray) -> Callable[[], object]:
        """Return a function that runs the network on these images, with no conversion of input or output."""
        values = images.transpose(0, 2, 3, 1)
        if self.input["dtype"] == np.int8:
            scale, zero = _quantisation(self.input)
            values = np.clip(np.rint(values / scale) + zero, -128, 127)
        values = np.ascontiguousarray(values, dtype=self.input["dtype"])

        def run() -> None:
            # Later activations overwrite the input.
            self.interpreter.set_input(values, 0)
            self.interpreter.invoke()

        return run


def _quantisation(tensor: dict) -> tuple[float, int]:
    parameters = tensor["quantization_parameters"]
    return float(parameters["scales"][0]), int(parameters["zero_points"][0])


if __name__ == "__main__":
    network = Network(sys.argv[1], arena=int(sys.argv[2]) if sys.argv[2:] else AMPLE_ARENA)
    network(np.zeros(network.shape, dtype=np.float32))
    network.interpreter.print_allocations()
