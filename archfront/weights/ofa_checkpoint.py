"""Download Once-for-All's published ImageNet supernets, and load them strictly."""

import os
from collections.abc import Collection
from pathlib import Path

import torch

from archfront.common.cache import download, download_git_blob, git_blob_hash
from archfront.common.errors import InputError
from archfront.common.messages import advice, log
from archfront.datasets.imagenet import CLASS_COUNT
from archfront.datasets.images import Data
from archfront.training.checkpoints import read_torch_file
from archfront.weights.mobilenet_start import mobilenet, start_from
from archfront.weights.source import NO_WEIGHTS
from archfront.weights.supernet import Supernet, elastic_network
from archfront.weights.timm_models import PREFIX

URL = "https://raw.githubusercontent.com/han-cai/files/a7c9bcd/ofa/ofa_nets"
GIT_BLOBS = {1.0: "55d835981d8acd1053657a951b18887a724ddcbf", 1.2: "d75a3613bae216091f61fc4b7df77d49cc82ed32"}


def load_supernet(weights: str | None, widths: Collection[float], data: Data) -> Supernet:
    """Create the supernets of these widths, with the weights that `--weights` names.

    `weights` is a file, a folder of files, `timm:NAME`, `none` for random weights, or None to download OFA's.
    If the classes are not ImageNet's, the classifier keeps its random weights.
    """
    supernet = Supernet(widths, len(data.classes), data.seed)
    if weights == NO_WEIGHTS:
        return supernet
    if weights and is_timm(weights):
        model = mobilenet(weights.removeprefix(PREFIX))
        for width in widths:
            start_from(model, supernet.elastic(width), with_classifier=data.is_imagenet)
        return supernet
    for width in widths:
        state = _published_state(_checkpoint_file(weights, width), width)
        if not data.is_imagenet:
            initial = supernet.elastic(width).state_dict()
            state |= {name: tensor for name, tensor in initial.items() if name.startswith("classifier.")}
        supernet.elastic(width).load_state_dict(state)
    return supernet


def is_timm(weights: str | None) -> bool:
    """Tell whether `--weights` names a timm model."""
    return weights is not None and weights.startswith(PREFIX)


def supernet_origin(weights: str | None) -> str:
    """Return a phrase for people that names the supernet's initial weights."""
    if weights == NO_WEIGHTS:
        return "a supernet that began with random weights"
    if is_timm(weights):
        return f"a supernet that began as {weights}"
    return f"the supernet in {Path(weights).name}" if weights else "OFA's published supernet"


def _checkpoint_file(weights: str | None, width: float) -> Path:
    name = f"ofa_mbv3_d234_e346_k357_w{width}"
    if weights is None:
        return _download(name, GIT_BLOBS[width])
    path = Path(weights, name) if Path(weights).is_dir() else Path(weights)
    if not path.is_file():
        raise InputError(f"there is no file {path} to take the weights from")
    return path


def _download(name: str, blob: str) -> Path:
    remedy = advice("--weights", "pass it as {} FILE") or "serve it at ARCHFRONT_OFA_URL"
    remedy += ". Without it, `archfront search --space pretrained --data …` gives trained winners"
    remedy += advice("--weights", ", and {} none trains these from scratch")
    if not (mirror := os.environ.get("ARCHFRONT_OFA_URL")):
        return download_git_blob(f"{URL}/{name}", name, blob, remedy)
    # A mirror is the user's own choice, and may hold a supernet of theirs.
    path = download(f"{mirror}/{name}", name, None, remedy)
    if git_blob_hash(path) != blob:
        log.warning("%s, from ARCHFRONT_OFA_URL, is not the file that OFA published", path)
    return path


def _published_state(path: Path, width: float) -> dict[str, torch.Tensor]:
    content = read_torch_file(path, remedy="delete it and fetch it again")
    network = elastic_network(width, CLASS_COUNT)
    # ofa maps the older names in its own files, but silently skips missing tensors. NaN marks those.
    for tensor in network.state_dict().values():
        if tensor.is_floating_point():
            tensor.fill_(torch.nan)
    complaint = f"{path} is not OFA's MobileNetV3 supernet of width {width}"
    try:
        network.load_state_dict(content["state_dict"])
    except (KeyError, ValueError, AssertionError, RuntimeError, TypeError) as error:
        raise InputError(f"{complaint} ({type(error).__name__}: {' '.join(str(error).split())[:200]})") from error
    state = network.state_dict()
    if missing := [name for name, tensor in state.items() if tensor.isnan().any()]:
        raise InputError(f"{complaint}: it lacks {len(missing)} tensors, such as {missing[0]}")
    return state
