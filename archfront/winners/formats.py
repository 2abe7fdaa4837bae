"""The formats of an export: each back end's file, plain weights, and those that a space has of its own."""

import io
import json
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import nn

from archfront.backends.backend import Backend, as_forward, difference_from_torch
from archfront.backends.catalogue import BACKENDS, find_backend
from archfront.common.deferred import deferred
from archfront.spaces.network import Network
from archfront.spaces.ofa import subnet
from archfront.spaces.space import Space
from archfront.weights import supernet

ofa_networks = deferred("ofa.imagenet_classification.networks")


class Exportable(NamedTuple):
    space: Space
    arch: str
    network: Network
    origin: str


Written = tuple[dict[str, bytes], float]
"""The files of one format, and the largest difference of their logits from torch's, as a share of their size."""


def formats_of(space: Space) -> dict[str, Callable[[Exportable], Written]]:
    first, *others = ((backend.format, partial(_backend_file, backend)) for backend in map(find_backend, BACKENDS))
    return dict([first, ("safetensors", _safetensors), *others, *((name, _OWN[name]) for name in space.own_formats)])


def every_file_name() -> list[str]:
    of_backends = (name for backend in map(find_backend, BACKENDS) for name in backend.files.values())
    return [*of_backends, "model.safetensors", "net.config", "run.config", "init"]


def _backend_file(backend: Backend, chosen: Exportable) -> Written:
    content, difference = backend.checked(chosen.network, chosen.network.input_shape)
    return {backend.files["float32"]: backend.labelled(content, arch=chosen.arch, weights=chosen.origin)}, difference


def _safetensors(chosen: Exportable) -> Written:
    content = safetensors.torch.save(chosen.network.state_dict(), {"arch": chosen.arch, "weights": chosen.origin})
    loaded = chosen.space.module(chosen.space.parse(chosen.arch))
    loaded.load_state_dict(safetensors.torch.load(content))
    return {"model.safetensors": content}, _difference("safetensors", loaded, chosen.network)


def _ofa(chosen: Exportable) -> Written:
    """The three files in which OFA's authors release a network."""
    genes = np.array(chosen.space.parse(chosen.arch))
    config = json.dumps(supernet.Supernet([subnet(genes).w], chosen.space.classes).extract(genes).config, indent=1)
    loaded = ofa_networks.get_net_by_name(json.loads(config)["name"]).build_from_config(json.loads(config)).eval()
    supernet.copy_weights(chosen.network, loaded)
    torch.save({"state_dict": loaded.state_dict()}, weights := io.BytesIO())
    size = json.dumps({"image_size": subnet(genes).r})
    files = {"net.config": config.encode(), "run.config": size.encode(), "init": weights.getvalue()}
    return files, _difference("ofa package's", loaded, chosen.network)


def _difference(what: str, loaded: nn.Module, network: Network) -> float:
    return difference_from_torch(what, as_forward(loaded), network, network.input_shape)


_OWN = {"ofa": _ofa}
