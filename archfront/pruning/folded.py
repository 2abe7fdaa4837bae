"""A pruned network's weights as plain tensors, with batch norm folded in, and the functions that run them.

Pruning edits these tensors and runs one unit at a time, so it does not go through `network.module`. For
MobileNetV3-Small on one core, building that module takes as long as four forward passes of eight 96 px images, and
it then takes a third longer for each forward pass and each training step.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from archfront.network.layers import Act, Conv, Layer, MomentPool, Norm, SqueezeExcite
from archfront.network.module import ACTIVATIONS, build_layer
from archfront.network.shapes import Shape
from archfront.pruning.architecture import PrunedArch
from archfront.pruning.depthwise import FrozenDepthwise

_ACTIVATIONS = {kind: module() for kind, module in ACTIVATIONS.items()}
# The same function as ReLU, but torch computes its gradient several times as fast.
_ACTIVATIONS["relu"] = nn.Hardtanh(0, torch.inf)


class FoldedLayer(NamedTuple):
    """A layer with its tensors: a weight and a bias for a convolution, and two of each for squeeze-and-excitation.

    A norm has none, since it is folded into the convolution before it.
    """

    layer: Layer
    tensors: tuple[Tensor, ...] = ()


FoldedLayers = tuple[FoldedLayer, ...]


class FoldedUnit(NamedTuple):
    """The parts of a `Unit`, with their tensors."""

    inner: FoldedLayers
    projection: FoldedLayers = ()
    shortcut: FoldedLayers | None = None
    after: FoldedLayers = ()

    def map_tensors(self, function: Callable[[tuple[Tensor, ...]], Sequence[Tensor]]) -> "FoldedUnit":
        """Return a copy in which `function` has replaced the tensors of each layer.

        It is called for the shortcut, the inner layers and the projection, the order in which checkpoints hold them.
        """

        def mapped(layers: FoldedLayers) -> FoldedLayers:
            return tuple(FoldedLayer(layer, tuple(function(tensors))) for layer, tensors in layers)

        shortcut = None if self.shortcut is None else mapped(self.shortcut)
        return FoldedUnit(mapped(self.inner), mapped(self.projection), shortcut, self.after)

    def to(self, device: torch.device) -> "FoldedUnit":
        """Return the unit with its tensors on `device`."""
        return self.map_tensors(lambda tensors: [tensor.to(device) for tensor in tensors])


UnitWeights = Sequence[FoldedUnit | None]
"""The weights of a pruned network, unit by unit. None stands for a dropped unit."""
Hook = Callable[[FoldedLayer, Tensor, Tensor], None]
"""A function that is called with each layer, its input and its output."""


def with_first_tensors(layers: FoldedLayers, weight: Tensor, bias: Tensor) -> FoldedLayers:
    """Return `layers` with a new weight and bias in the convolution that they begin with."""
    return (FoldedLayer(layers[0].layer, (weight, bias)), *layers[1:])


def run_layers(layers: FoldedLayers, x: Tensor, hook: Hook | None = None) -> Tensor:
    """Apply layers in turn, calling `hook` with each layer, its input and its output."""
    for layer in layers:
        y = _run_layer(layer, x)
        if hook:
            hook(layer, x, y)
        x = y
    return x


def project_and_add(unit: FoldedUnit, x: Tensor, inner: Tensor, hook: Hook | None = None) -> Tensor:
    """Return `projection(inner) + shortcut(x)`, where `x` is the unit's input and `inner` its inner channels."""
    y = run_layers(unit.projection, inner, hook)
    return y if unit.shortcut is None else y + run_layers(unit.shortcut, x, hook)


def run_units(weights: UnitWeights, x: Tensor) -> Tensor:
    """Run whole units in turn, and return the last one's output."""
    for unit in filter(None, weights):
        x = run_layers(unit.after, project_and_add(unit, x, run_layers(unit.inner, x)))
    return x


def pooled_features(
    arch: PrunedArch, weights: UnitWeights, x: Tensor, hook: Hook | None = None, first: int = 0
) -> Tensor:
    """Return the features that a network's head reads. `x` is the input of unit `first`: by default, the images.

    The layers run in the precision of `x`, and the features are float32.
    """
    moments, pooled_indexes = {}, arch.pooled_indexes
    for index, unit in enumerate(weights[first:], start=first):
        if unit:
            inner = run_layers(unit.inner, x, hook)
            if index in pooled_indexes:
                moments[index] = _moments(inner.float(), has_std=arch.pools_std_of(index))
            if index < len(weights) - 1:
                x = run_layers(unit.after, project_and_add(unit, x, inner, hook))
    return head_input(arch, moments)


def head_input(arch: PrunedArch, moments: dict[int, Tensor]) -> Tensor:
    """Concatenate the features that the head reads.

    `moments` maps a unit's index to [images, 2, channels]: the means, and then the standard deviations.
    """
    parts = (moments[index][:, : 2 if arch.pools_std_of(index) else 1] for index in arch.pooled_indexes)
    return torch.cat([part.flatten(1) for part in parts], dim=1)


def _moments(maps: Tensor, *, has_std: bool) -> Tensor:
    mean = _spatial_mean(maps)
    if not has_std:
        return mean[:, None]
    variance = (_spatial_mean(maps * maps) - mean * mean).relu()
    return torch.stack([mean, (variance + MomentPool.EPSILON).sqrt()], dim=1)


def _spatial_mean(maps: Tensor) -> Tensor:
    # This way the gradient is channels-last too. ReLU's backward pass is many times slower on mixed memory formats.
    return maps.permute(0, 2, 3, 1).mean((1, 2))


def _run_layer(folded: FoldedLayer, x: Tensor) -> Tensor:
    layer, tensors = folded.layer, [tensor.to(x.dtype) for tensor in folded.tensors]
    if isinstance(layer, Conv):
        return _convolve(layer, x, *tensors)
    if isinstance(layer, Act):
        return _ACTIVATIONS[layer.kind](x)
    if isinstance(layer, SqueezeExcite):
        squeezed = _ACTIVATIONS[layer.act](functional.linear(_spatial_mean(x), tensors[0].flatten(1), tensors[1]))
        gate = _ACTIVATIONS[layer.gate](functional.linear(squeezed, tensors[2].flatten(1), tensors[3]))
        return x * gate[..., None, None]
    return x if isinstance(layer, Norm) else build_layer(layer, Shape(*x.shape[1:]))(x)


def _convolve(layer: Conv, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if layer.kernel == layer.stride == layer.groups == 1:
        # With channels last this is one matrix product, which avoids compiling a convolution for each new width.
        return functional.linear(x.permute(0, 2, 3, 1), weight.flatten(1), bias).permute(0, 3, 1, 2)
    above, below, left, right = layer.padding(Shape(*x.shape[1:]))
    if (above, left) != (below, right):
        x, above, left = functional.pad(x, (left, right, above, below)), 0, 0
    if x.requires_grad and not weight.requires_grad and layer.groups == len(weight) == x.shape[1]:
        return FrozenDepthwise.apply(x, weight, bias, layer.stride, (above, left), layer.dilation)
    return functional.conv2d(x, weight, bias, layer.stride, (above, left), layer.dilation, layer.groups)
