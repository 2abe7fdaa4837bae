"""A trained network's int8 files: calibrated on training images, scored in their own runtimes, and kept in the run."""

from collections.abc import Mapping, Sequence

import numpy as np
import safetensors.numpy

from archfront.common.errors import InputError
from archfront.common.files import write_file
from archfront.datasets.images import Data
from archfront.datasets.preprocessing import Preprocessing, fitted, normalised
from archfront.deploy.backends.backend import Files
from archfront.deploy.backends.catalogue import find_backend
from archfront.deploy.backends.model import Pixels
from archfront.store.run import StoredRun, weights_name

CALIBRATION_PIXELS, MOST_IMAGES = 25_000_000, 1000


def calibration_images(data: Data, steps: Preprocessing) -> Pixels:
    _, height, width = steps.shape
    sample = data.calibration.sample(min(MOST_IMAGES, CALIBRATION_PIXELS // (height * width)), data.seed)
    return normalised(np.stack([fitted(sample.open(row), steps) for row in range(len(sample))]), steps)


def store_int8(run: StoredRun, arch: str, by_runtime: Mapping[str, Files]) -> None:
    """So that what is exported later is the very file that was scored, with or without the images."""
    tensors = {
        f"{runtime} {suffix}": np.frombuffer(content, dtype=np.uint8)
        for runtime, files in by_runtime.items()
        for suffix, content in files.items()
    }
    write_file(run.output(weights_name(_key(arch))), safetensors.numpy.save(tensors))


def stored_int8(run: StoredRun, arch: str, runtimes: Sequence[str]) -> dict[str, Files]:
    path = run.weights_file(_key(arch))
    try:
        tensors = safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            f"the int8 files in {path} are missing or damaged ({error}); train the network again"
        ) from error
    by_runtime: dict[str, Files] = {runtime: {} for runtime in runtimes}
    for name, tensor in tensors.items():
        runtime, suffix = name.split(" ", 1)
        if runtime in by_runtime and suffix in find_backend(runtime).suffixes:
            by_runtime[runtime][suffix] = tensor.tobytes()
    return by_runtime


def _key(arch: str) -> str:
    return f"{arch} in int8"
