"""Read a network's stored weights without torch."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
from numpy.typing import NDArray

from archfront.common.errors import InputError, check_version

WEIGHTS_VERSION = 1


def read_stored_tensors(path: Path) -> dict[str, NDArray]:
    """Read a safetensors file of weights, and check its format version."""
    try:
        with safetensors.safe_open(path, "np") as file:
            check_version(f"the weights {path}", int((file.metadata() or {}).get("version", 0)), WEIGHTS_VERSION)
            return {name: file.get_tensor(name) for name in list(file.keys())}
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(f"the weights {path} are missing or damaged ({error}); train the network again") from error


def read_tensors(path: Path, like: Mapping[str, Any]) -> dict[str, NDArray]:
    """Read a file of weights, and check that its tensors have the names and the shapes of those in `like`."""
    tensors = read_stored_tensors(path)
    shapes = {name: tensor.shape for name, tensor in tensors.items()}
    if shapes != {name: tensor.shape for name, tensor in like.items()}:
        raise InputError(f"the weights {path} are damaged, or are another network's; train the network again")
    return tensors
