"""Run litert-torch on a saved `torch.export` program: python convert.py PROGRAM TARGET [IMAGES.npy for int8]

It is a script, since litert-torch needs older libraries than archfront's and may live in an environment of its own.
"""

import sys
from pathlib import Path

import litert_torch
import numpy as np
import torch
from ai_edge_quantizer import calibrator, quantizer, recipe, recipe_manager
from ai_edge_quantizer.utils import qsv_utils


class ChannelsLast(torch.nn.Module):
    """Wraps a network so that it takes NHWC images. The names of its input and output become the signature's."""

    def __init__(self, network: torch.nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"logits": self.network(images.permute(0, 3, 1, 2) if images.ndim == 4 else images)}


def channels_last(images: np.ndarray) -> np.ndarray:
    """Reorder a batch of images from NCHW to NHWC."""
    return np.ascontiguousarray(images.transpose(0, 2, 3, 1) if images.ndim == 4 else images)


def quantise(model: bytearray, batches: np.ndarray) -> bytes:
    """Quantise to int8 with min-max ranges. The default calibration averages ranges over images, and so clips most."""
    rules = recipe_manager.RecipeManager()
    rules.load_quantization_recipe(recipe.static_wi8_ai8())
    ranges = calibrator.Calibrator(model, qsv_update_func=qsv_utils.min_max_update)
    ranges.calibrate({"serving_default": [{"images": channels_last(batch)} for batch in batches]}, rules)
    return quantizer.Quantizer(model, recipe.static_wi8_ai8()).quantize(ranges.get_model_qsvs()).quantized_model


def main(program_file: str, target: str, images_file: str = "") -> None:
    """Convert a `torch.export` program to the .tflite file `target`: in int8 if given images to calibrate on."""
    program = torch.export.load(program_file)
    example = torch.from_numpy(channels_last(program.example_inputs[0][0].numpy()))
    litert_torch.convert(ChannelsLast(program.module()), sample_kwargs={"images": example}).export(target)
    if images_file:
        Path(target).write_bytes(quantise(bytearray(Path(target).read_bytes()), np.load(images_file)))


if __name__ == "__main__":
    main(*sys.argv[1:])
