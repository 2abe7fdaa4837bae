"""Convert a pruned network's tensors to a torch module, or to a fast feature extractor."""

from functools import partial

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from archfront.deploy.graph import NORM_EPSILON, NORM_PARTS
from archfront.deploy.onnx_graph import graph_as_onnx
from archfront.deploy.random_tensors import convolution_name
from archfront.deploy.spec import NetworkSpec
from archfront.deploy.time_networks import open_session
from archfront.network.layers import Classifier, Conv, Norm, SqueezeExcite
from archfront.network.module import Network
from archfront.pruning.architecture import PrunedArch, layout_of
from archfront.pruning.folded import UnitWeights, pooled_features
from archfront.pruning.image_cache import FeatureExtractor, images_per_call
from archfront.training.distributed import device
from archfront.training.ridge import Head

_SE_TENSOR_NAMES = ("1.weight", "1.bias", "3.weight", "3.bias")


def feature_extractor(arch: PrunedArch, weights: UnitWeights) -> FeatureExtractor:
    """Return a function from a batch of images to the features that the network's head reads.

    On a CPU it uses ONNX Runtime, which takes half of torch's time.
    """
    if device().type != "cpu":
        return partial(pooled_features, arch, weights)
    count = images_per_call(arch.resolution)
    session = open_session(graph_as_onnx(_spec(arch, weights, None).graph, count))

    def extract(images: Tensor) -> Tensor:
        # The ONNX model has a fixed batch size, so the last batch is padded with the first images.
        padded = images.contiguous().numpy().take(range(len(images) + -len(images) % count), axis=0, mode="wrap")
        outputs = [session.run(None, {"images": part})[0] for part in np.split(padded, len(padded) // count)]
        return torch.from_numpy(np.concatenate(outputs)[: len(images)]).flatten(1)

    return extract


@torch.no_grad()
def to_module(arch: PrunedArch, weights: UnitWeights, head: Head, images: Tensor) -> Network:
    """Build the torch module of a pruned network with its head.

    Batch norm is unfolded with the statistics of `images`, which changes no output and lets training go on.
    """
    network = _spec(arch, weights, head).module()

    def unfold(norm: nn.BatchNorm2d, inputs: tuple[Tensor]) -> None:
        variance, mean = torch.var_mean(inputs[0], dim=(0, 2, 3), correction=0)
        norm.running_var, norm.running_mean = variance, mean
        norm.weight.copy_((variance + norm.eps).sqrt())
        norm.bias.add_(mean)

    hooks = [norm.register_forward_pre_hook(unfold) for norm in network.modules() if isinstance(norm, nn.BatchNorm2d)]
    network(images.cpu())
    for hook in hooks:
        hook.remove()
    return network


def _spec(arch: PrunedArch, weights: UnitWeights, head: Head | None) -> NetworkSpec:
    """Name the tensors as the layout's module does. Each norm only adds the bias of the convolution before it."""
    *units, last = filter(None, weights)
    layers = [*(layer for unit in units for part in unit for layer in part or ()), *last.inner]
    remaining = iter([tensor for layer in layers for tensor in layer.tensors])
    layout, tensors = layout_of(arch, len(head.bias) if head else None), {}
    genes = np.zeros(1, dtype=np.int64)
    for number, _, _, block in layout.wiring(genes):
        for index, (layer, shape) in enumerate(block.layers if block else ()):
            name = f"blocks.{number}.{index}"
            if isinstance(layer, Conv):
                tensors[f"{convolution_name(name, layer, shape)}.weight"] = next(remaining)
            elif isinstance(layer, Norm):
                ones = torch.ones(shape.channels)
                parts = ones, next(remaining), 0 * ones, ones - NORM_EPSILON
                tensors |= {f"{name}.{part}": tensor for part, tensor in zip(NORM_PARTS, parts, strict=True)}
            elif isinstance(layer, SqueezeExcite):
                tensors |= {f"{name}.gate.{part}": next(remaining) for part in _SE_TENSOR_NAMES}
            elif isinstance(layer, Classifier) and head:
                tensors[f"{name}.1.weight"], tensors[f"{name}.1.bias"] = head.as_linear()
    arrays: dict[str, NDArray] = {name: tensor.detach().cpu().numpy() for name, tensor in tensors.items()}
    return NetworkSpec(layout, genes, arrays)
