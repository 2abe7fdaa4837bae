"""The export formats that belong to no runtime: safetensors, and the formats of particular spaces."""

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
    """A network to export, with a description of where its weights came from."""

    space: Space
    arch: str
    network: Network
    origin: str


Written = tuple[dict[str, bytes], float]
"""The files of one format by name, and the largest relative difference of their logits from torch's."""


def weight_formats(space: Space) -> dict[str, Callable[[Exportable], Written]]:
    """Return the writer of each weight format that a space supports, by name."""
    return {"safetensors": _safetensors, **{name: _SPACE_FORMATS[name] for name in space.own_formats}}


def _safetensors(source: Exportable) -> Written:
    content = safetensors.torch.save(source.network.state_dict(), {"arch": source.arch, "weights": source.origin})
    loaded = source.space.module(source.space.parse(source.arch))
    loaded.load_state_dict(safetensors.torch.load(content))
    return {"model.safetensors": content}, _difference("safetensors", loaded, source.network)


def _ofa(source: Exportable) -> Written:
    """Write the three files in which OFA's authors release a network."""
    from ofa.imagenet_classification.networks import get_net_by_name

    from archfront.weights.supernet import Supernet, copy_weights

    genes = np.array(source.space.parse(source.arch))
    config = json.dumps(Supernet([subnet(genes).w], source.space.classes).extract(genes).config, indent=1)
    loaded = get_net_by_name(json.loads(config)["name"]).build_from_config(json.loads(config)).eval()
    copy_weights(source.network, loaded)
    torch.save({"state_dict": loaded.state_dict()}, weights := io.BytesIO())
    size = json.dumps({"image_size": subnet(genes).r})
    files = {"net.config": config.encode(), "run.config": size.encode(), "init": weights.getvalue()}
    return files, _difference("ofa package's", loaded, source.network)


def _difference(what: str, loaded: nn.Module, network: Network) -> float:
    return difference_from_torch(what, as_forward(loaded), network, network.input_shape)


_SPACE_FORMATS = {"ofa": _ofa}
