"""Read a timm model into units, with each layer's tensors and its batch norm folded in."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

import timm
import torch
from timm import layers as theirs
from timm.models import _efficientnet_blocks as mobile
from timm.models import resnet
from torch import Tensor, nn

from archfront.common.errors import InputError
from archfront.network.layers import Act, Conv, GlobalPool, Layer, Norm, Pool, SameConv, SqueezeExcite, Stage
from archfront.network.module import ACTIVATIONS
from archfront.pruning.units import Unit
from archfront.weights.timm_models import require_timm_model

COVERED = "timm's MobileNetV2, V3 and V4, EfficientNets and ResNets"
_KINDS: dict[type, Any] = {module: kind for kind, module in ACTIVATIONS.items()} | {
    theirs.Sigmoid: "sigmoid",
    theirs.HardSigmoid: "h_sigmoid",
    theirs.HardSwish: "h_swish",
}


class Piece(NamedTuple):
    """A convolution holds a weight and a bias, squeeze-excite two of each, and a folded norm nothing."""

    layer: Layer
    tensors: tuple[Tensor, ...] = ()


Pieces = tuple[Piece, ...]


class WeightedUnit(NamedTuple):
    inner: Pieces
    projection: Pieces = ()
    shortcut: Pieces | None = None
    after: Pieces = ()


class _UnknownLayerError(Exception):
    pass


@cache
def units_of(name: str) -> tuple[Unit, ...]:
    """The stem, and then each block. Nothing is downloaded."""
    require_timm_model(name)
    if not timm.models.is_model_in_modules(name, ("efficientnet", "mobilenetv3", "resnet")):
        raise InputError(f"timm:{name} cannot be searched: the pretrained spaces cover {COVERED}")
    with torch.random.fork_rng(devices=[]):
        try:
            model = timm.create_model(name)
        except RuntimeError as error:
            raise InputError(f"timm cannot make {name}: {error}") from error
    return tuple(
        Unit(
            f"{name}.{place}",
            _layers(unit.inner),
            _layers(unit.projection),
            None if unit.shortcut is None else _layers(unit.shortcut),
            _layers(unit.after),
        )
        for place, unit in enumerate(read_model(name, model))
    )


@torch.no_grad()
def read_model(name: str, model: Any) -> list[WeightedUnit]:
    """All of it but the classifier."""
    try:
        return list(_resnet(model) if isinstance(model, resnet.ResNet) else _mobile(model))
    except _UnknownLayerError as error:
        raise InputError(f"timm:{name} cannot be searched, since it has {error}; the spaces cover {COVERED}") from None


def _layers(pieces: Pieces) -> Stage:
    return tuple(piece.layer for piece in pieces)


def _resnet(model: Any) -> Iterator[WeightedUnit]:
    yield WeightedUnit(_pieces(model.conv1, model.bn1, model.act1, model.maxpool))
    for block in (*model.layer1, *model.layer2, *model.layer3, *model.layer4):
        if block.se is not None:
            raise _UnknownLayerError(f"the layer {type(block.se).__name__} after a block's last convolution")
        first, shortcut = (block.conv1, block.bn1, block.act1), _pieces(block.downsample)
        if isinstance(block, resnet.BasicBlock):
            yield WeightedUnit(
                _pieces(*first, block.aa), _pieces(block.conv2, block.bn2), shortcut, _pieces(block.act2)
            )
        else:
            inner = _pieces(*first, block.conv2, block.bn2, block.act2, block.aa)
            yield WeightedUnit(inner, _pieces(block.conv3, block.bn3), shortcut, _pieces(block.act3))
    # The classifier reads the last block's output and not its inner channels, so that is a unit of its own.
    yield WeightedUnit((Piece(Act()),))


def _mobile(model: Any) -> Iterator[WeightedUnit]:
    yield WeightedUnit(_pieces(model.conv_stem, model.bn1))
    units = [_mobile_block(block) for stage in model.blocks for block in stage]
    while units:
        unit = units.pop(0)
        # MobileNetV4 begins with pairs of plain convolutions, which narrow as one block does.
        if units and _is_plain(unit) and _is_plain(units[0]):
            following = units.pop(0).inner
            unit = WeightedUnit(unit.inner, following[:2], None, following[2:])
        yield unit
    if hasattr(model, "norm_head"):
        yield WeightedUnit((Piece(GlobalPool()), *_pieces(model.conv_head, model.norm_head, model.act2)))
    elif closing := _pieces(model.conv_head, model.bn2):
        yield WeightedUnit(closing)


def _is_plain(unit: WeightedUnit) -> bool:
    return not unit.projection and unit.shortcut is None


def _mobile_block(block: Any) -> WeightedUnit:
    """timm's blocks run their children in the order in which they hold them."""
    projections = {
        mobile.ConvBnAct: None,
        mobile.DepthwiseSeparableConv: "conv_pw",
        mobile.InvertedResidual: "conv_pwl",
        mobile.EdgeResidual: "conv_pwl",
        mobile.UniversalInvertedResidual: "pw_proj",
    }
    if type(block) not in projections:
        raise _UnknownLayerError(f"the block {type(block).__name__}")
    names, children = zip(*block.named_children(), strict=True)
    start = names.index(projections[type(block)]) if projections[type(block)] else len(names)
    inner, rest = _pieces(*children[:start]), _pieces(*children[start:])
    if rest and ((block.has_skip and len(rest) > 2) or getattr(rest[0].layer, "groups", 1) > 1):
        raise _UnknownLayerError("a projection that is more than one plain convolution")
    return WeightedUnit(inner, rest[:2], () if block.has_skip else None, rest[2:])


def _pieces(*modules: nn.Module | None) -> Pieces:
    pieces: list[Piece] = []
    for module in _leaves(*modules):
        if isinstance(module, nn.BatchNorm2d):
            pieces[-1:] = _folded(pieces[-1], module), Piece(Norm())
        elif isinstance(module, nn.Conv2d) and module.bias is not None:
            # Our convolutions have no bias of their own, so a norm carries it.
            pieces += _piece(module), Piece(Norm())
        else:
            pieces.append(_piece(module))
    return tuple(pieces)


def _leaves(*modules: Any) -> Iterator[nn.Module]:
    for module in modules:
        if isinstance(module, nn.Sequential | theirs.ConvNormAct):
            yield from _leaves(*module.children())
        elif isinstance(module, theirs.BatchNormAct2d):
            yield from (module, *_leaves(module.act))
        elif module is not None and not isinstance(module, nn.Identity | theirs.DropPath):
            yield module


def _piece(module: Any) -> Piece:
    if type(module) in (nn.Conv2d, theirs.Conv2dSame):
        sizes = module.out_channels, module.kernel_size[0], module.stride[0], module.dilation[0], module.groups
        bias = torch.zeros(module.out_channels) if module.bias is None else module.bias.detach()
        return Piece(
            SameConv(*sizes) if isinstance(module, theirs.Conv2dSame) else Conv(*sizes), (module.weight.detach(), bias)
        )
    if type(module) is mobile.SqueezeExcite:
        layer = SqueezeExcite(module.conv_reduce.out_channels, _kind(module.act1), _kind(module.gate))
        return Piece(layer, tuple(tensor.detach() for tensor in module.parameters()))
    if type(module) in (nn.MaxPool2d, nn.AvgPool2d):
        return Piece(Pool("max" if isinstance(module, nn.MaxPool2d) else "avg", module.kernel_size, module.stride))
    return Piece(Act(_kind(module)))


def _kind(module: Any) -> Any:
    kind = _KINDS.get(type(module)) or {"hard_sigmoid": "h_sigmoid"}.get(getattr(module, "__name__", ""))
    if not kind:
        raise _UnknownLayerError(f"the layer {type(module).__name__}")
    return kind


def _folded(convolution: Piece, norm: Any) -> Piece:
    weight, bias = convolution.tensors
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    return Piece(
        convolution.layer, (weight * scale[:, None, None, None], (bias - norm.running_mean) * scale + norm.bias)
    )
