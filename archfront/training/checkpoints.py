"""Write and read training checkpoints and final weights. Neither kind of file can run code when it is opened."""

import io
import pickle
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from archfront.common.errors import InputError, check_version
from archfront.common.files import write_file
from archfront.training.weight_files import WEIGHTS_VERSION, read_tensors

VERSION = 1


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """Write the state of a training, atomically."""
    content = io.BytesIO()
    torch.save({"version": VERSION, **state}, content)
    write_file(path, content.getvalue())


def load_checkpoint(path: Path) -> dict[str, Any]:
    """Read a checkpoint that `save_checkpoint` wrote, in this release or an earlier one."""
    state = read_torch_file(path, remedy="delete it to train from the start")
    check_version(f"the checkpoint {path}", state.get("version"), VERSION)
    return state


def read_torch_file(path: Path, remedy: str) -> dict[str, Any]:
    """Load a `torch.save` file of plain tensors, or raise InputError with `remedy` as its advice."""
    try:
        return dict(torch.load(path, map_location="cpu", weights_only=True))
    except (OSError, RuntimeError, EOFError, pickle.UnpicklingError, TypeError, ValueError, LookupError) as error:
        raise InputError(f"{path} is damaged, or holds more than plain tensors: {remedy}") from error


def save_weights(path: Path, module: nn.Module, **metadata: str) -> None:
    """Write a module's state dict as a safetensors file."""
    tensors = {name: tensor.cpu().contiguous() for name, tensor in module.state_dict().items()}
    write_file(path, safetensors.torch.save(tensors, metadata={"version": str(WEIGHTS_VERSION), **metadata}))


def load_weights(path: Path, module: nn.Module) -> None:
    """Load a file from `save_weights` into `module`."""
    tensors = read_tensors(path, like=module.state_dict())
    module.load_state_dict({name: torch.from_numpy(tensor) for name, tensor in tensors.items()})
