"""int8 ONNX, by ONNX Runtime's quantiser."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import torch
from numpy.typing import NDArray
from onnxruntime.quantization import QuantFormat, QuantType, quantize_static
from torch import nn

from archfront.backends.time_networks import open_session


def quantise(model: bytes, calibration: Iterable[NDArray[np.float32]]) -> bytes:
    """Weights are scaled per channel, and activations by their range on the calibration images."""
    feeds = ({"images": image[None]} for image in calibration)
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        source.write_bytes(model)
        # It advises, on the root logger, a preprocessing that torch's exporter has already done.
        logging.root.addFilter(silence := lambda record: record.levelno > logging.WARNING)
        try:
            reader = SimpleNamespace(get_next=lambda: next(feeds, None))
            quantize_static(
                source,
                target,
                reader,
                QuantFormat.QDQ,
                per_channel=True,
                # With weights of all 8 bits, sums saturate on x86 processors without VNNI.
                reduce_range=True,
                activation_type=QuantType.QUInt8,
            )
        finally:
            logging.root.removeFilter(silence)
        return target.read_bytes()


class OnnxModule(nn.Module):
    """An ONNX file of batch 1, to be scored as a torch module is."""

    def __init__(self, model: bytes) -> None:
        super().__init__()
        self.session = open_session(model, threads=torch.get_num_threads())

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        logits = [self.session.run(None, {"images": image[None]})[0] for image in images.cpu().contiguous().numpy()]
        return torch.from_numpy(np.concatenate(logits)).to(images.device)
