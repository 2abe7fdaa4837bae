"""Run ncnn's `.param` and `.bin`. It needs only numpy and ncnn, since kits take it to the device."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

import ncnn
import numpy as np

RUNTIME, PROVIDER = f"ncnn {ncnn.__version__}", "CPU"


def providers() -> list[str]:
    return [PROVIDER]


class Network:
    def __init__(self, path: str, provider: str = PROVIDER, threads: int = 1) -> None:
        weights, found = Path(path).with_suffix(".bin"), re.search(r"^Input .*", Path(path).read_text(), re.MULTILINE)
        # The width, height and channels, of which a vector has only the first.
        sizes = [int(size) for size in re.findall(r" [012]=(\d+)", found[0] if found else "")]
        self._net = ncnn.Net()
        options = self._net.opt
        options.num_threads = threads
        # Left alone, it computes in 16 bits on processors that can.
        options.use_fp16_storage = options.use_fp16_packed = options.use_fp16_arithmetic = False
        if not sizes or self._net.load_param(path) or self._net.load_model(str(weights)):
            raise ValueError(f"ncnn cannot load it with {weights.name}")
        self.shape = (1, *reversed(sizes))

    def __call__(self, images: np.ndarray) -> np.ndarray:
        return np.array(self.repeated(images)())[None]

    def repeated(self, images: np.ndarray) -> Callable[[], object]:
        pixels = np.ascontiguousarray(images[0])
        given = ncnn.Mat(pixels).clone()

        def run() -> object:
            with self._net.create_extractor() as extractor:
                extractor.input("in0", given)
                return extractor.extract("out0")[1]

        return run
