"""Convert a pruned network's tensors to a torch module, or to a fast feature extractor."""

from collections.abc import Callable, Sequence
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
from archfront.network.layout import Layout
from archfront.network.module import Network
from archfront.pruning.architecture import PrunedArch, early_layout, layout_of
from archfront.pruning.folded import FoldedLayer, UnitWeights, pooled_features, run_units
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
    run = _in_onnx_runtime(_spec(arch, weights, None), images_per_call(arch.resolution))
    return lambda images: run(images).flatten(1)


def early_units(arch: PrunedArch, weights: UnitWeights, count: int, batch: int) -> Callable[[Tensor], Tensor]:
    """Return a function from `batch` images to the input of unit number `count`, with channels last."""
    if device().type != "cpu":
        return partial(run_units, weights[:count])
    layers = [layer for unit in filter(None, weights[:count]) for part in unit for layer in part or ()]
    per_call = max(size for size in range(1, images_per_call(arch.resolution) + 1) if batch % size == 0)
    run = _in_onnx_runtime(_named(early_layout(arch, count), layers, None), per_call)
    return lambda images: run(images).contiguous(memory_format=torch.channels_last)


def _in_onnx_runtime(spec: NetworkSpec, count: int) -> Callable[[Tensor], Tensor]:
    session = open_session(graph_as_onnx(spec.graph, count))

    def run(images: Tensor) -> Tensor:
        # The ONNX model has a fixed batch size, so the last batch is padded with the first images.
        padded = images.contiguous().numpy().take(range(len(images) + -len(images) % count), axis=0, mode="wrap")
        outputs = [session.run(None, {"images": part})[0] for part in np.split(padded, len(padded) // count)]
        return torch.from_numpy(np.concatenate(outputs)[: len(images)])

    return run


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
    *units, last = filter(None, weights)
    layers = [*(layer for unit in units for part in unit for layer in part or ()), *last.inner]
    return _named(layout_of(arch, len(head.bias) if head else None), layers, head)


def _named(layout: Layout, layers: Sequence[FoldedLayer], head: Head | None) -> NetworkSpec:
    """Name the tensors as the layout's module does. Each norm only adds the bias of the convolution before it."""
    remaining, tensors = iter([tensor for layer in layers for tensor in layer.tensors]), {}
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
