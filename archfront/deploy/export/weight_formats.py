"""The formats of an export that belong to no runtime: plain weights, and those that a space has of its own."""

import io
import json
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import safetensors.torch
import torch
from torch import nn

from archfront.deploy.backends.backend import as_forward, difference_from_torch
from archfront.network.module import Network
from archfront.spaces.ofa import subnet
from archfront.spaces.space import Space


class Exportable(NamedTuple):
    space: Space
    arch: str
    network: Network
    origin: str


Written = tuple[dict[str, bytes], float]
"""The files of one format, and the largest difference of their logits from torch's, as a share of their size."""


def weight_formats(space: Space) -> dict[str, Callable[[Exportable], Written]]:
    return {"safetensors": _safetensors, **{name: _OWN[name] for name in space.own_formats}}


def _safetensors(chosen: Exportable) -> Written:
    content = safetensors.torch.save(chosen.network.state_dict(), {"arch": chosen.arch, "weights": chosen.origin})
    loaded = chosen.space.module(chosen.space.parse(chosen.arch))
    loaded.load_state_dict(safetensors.torch.load(content))
    return {"model.safetensors": content}, _difference("safetensors", loaded, chosen.network)


def _ofa(chosen: Exportable) -> Written:
    """The three files in which OFA's authors release a network."""
    from ofa.imagenet_classification.networks import get_net_by_name

    from archfront.weights.supernet import Supernet, copy_weights

    genes = np.array(chosen.space.parse(chosen.arch))
    config = json.dumps(Supernet([subnet(genes).w], chosen.space.classes).extract(genes).config, indent=1)
    loaded = get_net_by_name(json.loads(config)["name"]).build_from_config(json.loads(config)).eval()
    copy_weights(chosen.network, loaded)
    torch.save({"state_dict": loaded.state_dict()}, weights := io.BytesIO())
    size = json.dumps({"image_size": subnet(genes).r})
    files = {"net.config": config.encode(), "run.config": size.encode(), "init": weights.getvalue()}
    return files, _difference("ofa package's", loaded, chosen.network)


def _difference(what: str, loaded: nn.Module, network: Network) -> float:
    return difference_from_torch(what, as_forward(loaded), network, network.input_shape)


_OWN = {"ofa": _ofa}
