"""A cut's tensors as a whole network: the space's own torch module, or a quick function of images."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from archfront.deploy.backends.blueprint import Blueprint
from archfront.deploy.backends.graph import NORM_EPSILON, NORM_PARTS
from archfront.deploy.backends.onnx_graph import onnx_file
from archfront.deploy.backends.random_tensors import convolution_name
from archfront.deploy.backends.time_networks import open_session
from archfront.network.layers import Classifier, Conv, Norm, SqueezeExcite
from archfront.network.module import Network
from archfront.pruning.cuts import Cut, layout_of
from archfront.pruning.weights.photos import images_a_call
from archfront.pruning.weights.pieces import Chain, features
from archfront.training.ranks import device
from archfront.training.ridge import Head

_EXCITATION = ("1.weight", "1.bias", "3.weight", "3.bias")


def feature_reader(cut: Cut, chain: Chain) -> Callable[[Tensor], Tensor]:
    """From a batch to what the head reads. On a CPU, ONNX Runtime does that in half of torch's time."""
    if device().type != "cpu":
        return partial(features, cut, chain)
    count = images_a_call(cut.resolution)
    session = open_session(onnx_file(_blueprint(cut, chain, None), batch=count))

    def read(images: Tensor) -> Tensor:
        # The file takes one size of batch, so the last is filled up with the first images.
        filled = images.contiguous().numpy().take(range(len(images) + -len(images) % count), axis=0, mode="wrap")
        found = [session.run(None, {"images": part})[0] for part in np.split(filled, len(filled) // count)]
        return torch.from_numpy(np.concatenate(found)[: len(images)]).flatten(1)

    return read


@torch.no_grad()
def as_module(cut: Cut, chain: Chain, head: Head, images: Tensor) -> Network:
    """Batch norm gets the statistics of `images` without changing what is computed, so that training can go on."""
    network = _blueprint(cut, chain, head).module()

    def settle(norm: nn.BatchNorm2d, entering: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(entering[0], dim=(0, 2, 3), correction=0)
        norm.running_var, norm.running_mean = variance, mean
        norm.weight.copy_((variance + norm.eps).sqrt())
        norm.bias.add_(mean)

    hooks = [norm.register_forward_pre_hook(settle) for norm in network.modules() if isinstance(norm, nn.BatchNorm2d)]
    network(images.cpu())
    for hook in hooks:
        hook.remove()
    return network


def _blueprint(cut: Cut, chain: Chain, head: Head | None) -> Blueprint:
    """Each norm only adds the bias of the convolution before it."""
    *units, last = filter(None, chain)
    pieces = [*(piece for unit in units for part in unit for piece in part or ()), *last.inner]
    given = iter([tensor for piece in pieces for tensor in piece.tensors])
    layout, tensors = layout_of(cut, len(head.bias) if head else None), {}
    genes = np.zeros(1, dtype=np.int64)
    for number, _, _, block in layout.wiring(genes):
        for place, (layer, shape) in enumerate(block.layers if block else ()):
            name = f"blocks.{number}.{place}"
            if isinstance(layer, Conv):
                tensors[f"{convolution_name(name, layer, shape)}.weight"] = next(given)
            elif isinstance(layer, Norm):
                ones = torch.ones(shape.channels)
                parts = ones, next(given), 0 * ones, ones - NORM_EPSILON
                tensors |= {f"{name}.{part}": tensor for part, tensor in zip(NORM_PARTS, parts, strict=True)}
            elif isinstance(layer, SqueezeExcite):
                tensors |= {f"{name}.gate.{part}": next(given) for part in _EXCITATION}
            elif isinstance(layer, Classifier) and head:
                tensors[f"{name}.1.weight"], tensors[f"{name}.1.bias"] = head.as_linear()
    arrays: dict[str, NDArray] = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
    return Blueprint(layout, genes, arrays)
