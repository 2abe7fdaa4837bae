"""Run ncnn's `.param` and `.bin`. It needs only numpy and ncnn, since kits take it to the device."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

import ncnn
import numpy as np

RUNTIME, PROVIDER = f"ncnn {ncnn.__version__}", "CPU"


def providers() -> list[str]:
    """Return the names of the devices that this runtime can use here."""
    return [PROVIDER]


class Network:
    """A loaded network that takes float NCHW images of `shape` and returns logits."""

    def __init__(self, path: str, provider: str = PROVIDER, threads: int = 1) -> None:
        weights = Path(path).with_suffix(".bin")
        input_line = re.search(r"^Input .*", Path(path).read_text(), re.MULTILINE)
        # The width, height and channels, of which a vector has only the first.
        sizes = [int(size) for size in re.findall(r" [012]=(\d+)", input_line[0] if input_line else "")]
        self._net = ncnn.Net()
        options = self._net.opt
        options.num_threads = threads
        # By default ncnn computes in 16 bits on processors that can.
        options.use_fp16_storage = options.use_fp16_packed = options.use_fp16_arithmetic = False
        if not sizes or self._net.load_param(path) or self._net.load_model(str(weights)):
            raise ValueError(f"ncnn cannot load it with {weights.name}")
        self.shape = (1, *reversed(sizes))

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return np.array(self.repeated(images)())[None]

    def repeated(self, images: np.ndarray) -> Callable[[], object]:
        """Return a function that runs the network on these images, with no conversion of input or output."""
        pixels = np.ascontiguousarray(images[0])
        matrix = ncnn.Mat(pixels).clone()

        def run() -> object:
            with self._net.create_extractor() as extractor:
                extractor.input("in0", matrix)
                return extractor.extract("out0")[1]

        return run
