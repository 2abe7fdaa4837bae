"""Run a cut's layers straight from their tensors, which spares making a torch module for each candidate."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from archfront.network.layers import Act, Conv, MomentPool, Norm, Shape, SqueezeExcite
from archfront.network.module import ACTIVATIONS, build_layer
from archfront.pruning.cuts import Cut
from archfront.pruning.timm_reader import Piece, Pieces, WeightedUnit
from archfront.training.ranks import device

Chain = Sequence[WeightedUnit | None]
"""A cut's units. None stands for one that is dropped."""
Watcher = Callable[[Piece, Tensor, Tensor], None]
"""Is shown each piece with its input and its output."""

_FUNCTIONS = {kind: module() for kind, module in ACTIVATIONS.items()}
# The same function, whose gradient torch computes several times as fast.
_FUNCTIONS["relu"] = nn.Hardtanh(0, torch.inf)


def run(pieces: Pieces, x: Tensor, watch: Watcher | None = None) -> Tensor:
    for piece in pieces:
        y = _run_piece(piece, x)
        if watch:
            watch(piece, x, y)
        x = y
    return x


def joined(unit: WeightedUnit, x: Tensor, inner: Tensor, watch: Watcher | None = None) -> Tensor:
    """The unit's output before its `after`, from its input and its inner channels."""
    y = run(unit.projection, inner, watch)
    return y if unit.shortcut is None else y + run(unit.shortcut, x, watch)


def moments(inner: Tensor) -> Tensor:
    """[images, 2, channels]: the means, and the standard deviations."""
    mean = _mean(inner)
    variance = (_mean(inner * inner) - mean * mean).relu()
    return torch.stack([mean, (variance + MomentPool.STEADYING).sqrt()], dim=1)


def _mean(maps: Tensor) -> Tensor:
    """Taken this way its gradient has channels last too. Where two layouts meet, ReLU's is many times slower."""
    return maps.permute(0, 2, 3, 1).mean((1, 2))


def head_input(cut: Cut, pooled: dict[int, Tensor]) -> Tensor:
    """From the `moments` of the blocks, by their places."""
    parts = (pooled[place][:, : 2 if cut.reads_deviations(place) else 1] for place in cut.pooled_places)
    return torch.cat([part.flatten(1) for part in parts], dim=1)


def features(cut: Cut, chain: Chain, x: Tensor, watch: Watcher | None = None) -> Tensor:
    """What the head reads of a batch of images."""
    pooled, places = {}, cut.pooled_places
    for place, unit in enumerate(chain):
        if unit:
            inner = run(unit.inner, x, watch)
            if place in places:
                pooled[place] = moments(inner)
            if place < len(chain) - 1:
                x = run(unit.after, joined(unit, x, inner, watch))
    return head_input(cut, pooled)


def with_pieces(unit: WeightedUnit, change: Callable[[Piece], Piece]) -> WeightedUnit:
    shortcut = None if unit.shortcut is None else tuple(map(change, unit.shortcut))
    return WeightedUnit(tuple(map(change, unit.inner)), tuple(map(change, unit.projection)), shortcut, unit.after)


def on_device(piece: Piece) -> Piece:
    return piece._replace(tensors=tuple(tensor.to(device()) for tensor in piece.tensors))


def _run_piece(piece: Piece, x: Tensor) -> Tensor:
    layer, tensors = piece
    if isinstance(layer, Conv):
        return _convolve(layer, x, *tensors)
    if isinstance(layer, Act):
        return _FUNCTIONS[layer.kind](x)
    if isinstance(layer, SqueezeExcite):
        squeezed = _FUNCTIONS[layer.act](functional.linear(_mean(x), tensors[0].flatten(1), tensors[1]))
        return (
            x * _FUNCTIONS[layer.gate](functional.linear(squeezed, tensors[2].flatten(1), tensors[3]))[..., None, None]
        )
    return x if isinstance(layer, Norm) else build_layer(layer, Shape(*x.shape[1:]))(x)


def _convolve(layer: Conv, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if layer.kernel == layer.stride == layer.groups == 1:
        # With channels last this is one matrix product, which spares compiling a convolution for each new width.
        return functional.linear(x.permute(0, 2, 3, 1), weight.flatten(1), bias).permute(0, 3, 1, 2)
    above, below, left, right = layer.padding(Shape(*x.shape[1:]))
    if (above, left) != (below, right):
        x, above, left = functional.pad(x, (left, right, above, below)), 0, 0
    return functional.conv2d(x, weight, bias, layer.stride, (above, left), layer.dilation, layer.groups)
