"""Once-for-All's published ImageNet supernets: fetch them, and load them strictly."""

import os
from collections.abc import Collection
from pathlib import Path

import torch

from archfront.common.downloads import download
from archfront.common.errors import InputError
from archfront.datasets.images import Data
from archfront.training.checkpoints import read_torch_file
from archfront.weights.source import NO_WEIGHTS
from archfront.weights.supernet import Supernet, elastic_network

URL = "https://raw.githubusercontent.com/han-cai/files/master/ofa/ofa_nets"
IMAGENET_CLASSES = 1000


def load_supernet(weights: str | None, widths: Collection[float], data: Data) -> Supernet:
    """`weights` is a file, a folder of them, `none` for random weights, or None to download them.

    Where the classes are not ImageNet's, the classifier stays new.
    """
    supernet = Supernet(widths, len(data.classes), data.seed)
    for width in widths if weights != NO_WEIGHTS else ():
        state = _published_state(_find(weights, width), width)
        if not data.is_imagenet:
            own = supernet.elastic(width).state_dict()
            state |= {name: tensor for name, tensor in own.items() if name.startswith("classifier.")}
        supernet.elastic(width).load_state_dict(state)
    return supernet


def supernet_origin(weights: str | None) -> str:
    if weights == NO_WEIGHTS:
        return "a supernet that began with random weights"
    return f"the supernet in {Path(weights).name}" if weights else "OFA's published supernet"


def _find(weights: str | None, width: float) -> Path:
    name = f"ofa_mbv3_d234_e346_k357_w{width}"
    if weights is None:
        remedy = "pass it as --weights FILE, or train from scratch with --weights none"
        return download(f"{os.environ.get('ARCHFRONT_OFA_URL', URL)}/{name}", name, None, remedy)
    path = Path(weights, name) if Path(weights).is_dir() else Path(weights)
    if not path.is_file():
        raise InputError(f"--weights: there is no file {path}")
    return path


def _published_state(path: Path, width: float) -> dict[str, torch.Tensor]:
    content = read_torch_file(path, remedy="delete it and fetch it again")
    network = elastic_network(width, IMAGENET_CLASSES)
    # The package knows the older names in its own files, but passes over tensors that a file lacks.
    for tensor in network.state_dict().values():
        if tensor.is_floating_point():
            tensor.fill_(torch.nan)
    what = f"{path} is not OFA's MobileNetV3 supernet of width {width}"
    try:
        network.load_state_dict(content["state_dict"])
    except (KeyError, ValueError, AssertionError, RuntimeError, TypeError) as error:
        raise InputError(f"{what} ({type(error).__name__}: {' '.join(str(error).split())[:200]})") from error
    state = network.state_dict()
    if missing := [name for name, tensor in state.items() if tensor.isnan().any()]:
        raise InputError(f"{what}: it lacks {len(missing)} tensors, such as {missing[0]}")
    return state
