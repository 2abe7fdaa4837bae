"""torch modules as ONNX, checked against the module."""

import io
import warnings
from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from archfront.backends.time_networks import open_session

OPSET = 17
TOLERANCE = 1e-3


def to_onnx(module: nn.Module, shape: Sequence[int], batch: int = 1, any_batch: bool = False) -> bytes:
    """`shape` is one input's channels, height and width."""
    file = io.BytesIO()
    # The TorchScript exporter warns that it is deprecated, but it is ten times quicker than its successor.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            (torch.zeros(batch, *shape),),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=["images"],
            output_names=["logits"],
            dynamic_axes={"images": {0: "batch"}, "logits": {0: "batch"}} if any_batch else None,
        )
    return file.getvalue()


def checked_onnx(module: nn.Module, size: int) -> tuple[bytes, float]:
    """A network as ONNX, and the largest difference of its logits from torch's, as a share of their size."""
    model = to_onnx(module, (3, size, size))
    images = noise_images(1, size)
    return model, check_logits("ONNX", open_session(model).run(None, {"images": images.numpy()})[0], module, images)


def with_metadata(model: bytes, **entries: str) -> bytes:
    import onnx

    addition = onnx.ModelProto()
    onnx.helper.set_model_props(addition, entries)
    # Protocol buffers merge when they are joined, which spares parsing the weights.
    return model + addition.SerializeToString()


def check_logits(what: str, logits: NDArray[np.float32], module: nn.Module, images: torch.Tensor) -> float:
    with torch.no_grad():
        expected = module(images).numpy()
    difference = float(np.abs(logits - expected).max() / (np.abs(expected).max() or 1))
    if not difference <= TOLERANCE:
        raise RuntimeError(f"the {what} logits differ from torch's by {difference:.2g} of their size")
    return difference


def noise_images(count: int, size: int) -> torch.Tensor:
    return torch.randn(count, 3, size, size, generator=torch.Generator().manual_seed(0))


@torch.no_grad()
def settle_norms(module: nn.Module, size: int) -> nn.Module:
    """Fit an untrained network's batch norm to noise, so that its signal does not fade away with depth.

    Without this the logits hardly depend on the image, and comparing two exports would prove nothing.
    """
    torch.optim.swa_utils.update_bn([noise_images(2 if size > 64 else 16, size)], module)
    return module.eval()
