"""The timm model families that can be pruned, and how a model of each is split into units.

To support another family, write a function like `_resnet_units` and add it to `FAMILIES`.
"""

from collections.abc import Iterator
from typing import Any

import timm
import torch
from timm import layers as timm_layers
from timm.models import _efficientnet_blocks as mobile
from timm.models import resnet
from torch import nn

from archfront.common.errors import InputError
from archfront.network.blocks import Stage
from archfront.network.layers import Act, Conv, GlobalPool, Norm, Pool, SameConv, SqueezeExcite
from archfront.network.module import ACTIVATIONS
from archfront.pruning.folded import FoldedLayer, FoldedLayers, FoldedUnit
from archfront.pruning.units import Unit
from archfront.weights.timm_models import require_timm_model

SUPPORTED = "timm's MobileNetV2, V3 and V4, EfficientNets and ResNets"
_ACTIVATION_KINDS: dict[type, Any] = {module: kind for kind, module in ACTIVATIONS.items()} | {
    timm_layers.Sigmoid: "sigmoid",
    timm_layers.HardSigmoid: "h_sigmoid",
    timm_layers.HardSwish: "h_swish",
}
_PROJECTION_NAMES = {
    mobile.ConvBnAct: None,
    mobile.DepthwiseSeparableConv: "conv_pw",
    mobile.InvertedResidual: "conv_pwl",
    mobile.EdgeResidual: "conv_pwl",
    mobile.UniversalInvertedResidual: "pw_proj",
}


class _UnsupportedError(Exception):
    """A model has a part that cannot be read. The message names the part."""


def read_units(name: str) -> tuple[Unit, ...]:
    """Return the units of a timm model, beginning with its stem. No weights are downloaded."""
    require_timm_model(name)
    if not _family_of(name):
        raise InputError(f"timm:{name} cannot be searched: the pretrained spaces cover {SUPPORTED}")
    with torch.random.fork_rng(devices=[]):
        try:
            model = timm.create_model(name)
        except RuntimeError as error:
            raise InputError(f"timm cannot make {name}: {error}") from error
    return tuple(
        Unit(
            f"{name}.{index}",
            _without_tensors(unit.inner),
            _without_tensors(unit.projection),
            None if unit.shortcut is None else _without_tensors(unit.shortcut),
            _without_tensors(unit.after),
        )
        for index, unit in enumerate(fold_model(name, model))
    )


@torch.no_grad()
def fold_model(name: str, model: Any) -> list[FoldedUnit]:
    """Return the weights of a timm model unit by unit, with batch norm folded in and without the classifier."""
    try:
        return list(FAMILIES[_family_of(name)](model))
    except _UnsupportedError as error:
        raise InputError(
            f"timm:{name} cannot be searched, since it has {error}; the spaces cover {SUPPORTED}"
        ) from None


def _resnet_units(model: Any) -> Iterator[FoldedUnit]:
    yield FoldedUnit(_fold(model.conv1, model.bn1, model.act1, model.maxpool))
    for block in (*model.layer1, *model.layer2, *model.layer3, *model.layer4):
        if block.se is not None:
            raise _UnsupportedError(f"the layer {type(block.se).__name__} after a block's last convolution")
        first, shortcut = (block.conv1, block.bn1, block.act1), _fold(block.downsample)
        if isinstance(block, resnet.BasicBlock):
            yield FoldedUnit(_fold(*first, block.aa), _fold(block.conv2, block.bn2), shortcut, _fold(block.act2))
        else:
            inner = _fold(*first, block.conv2, block.bn2, block.act2, block.aa)
            yield FoldedUnit(inner, _fold(block.conv3, block.bn3), shortcut, _fold(block.act3))
    # The classifier reads the last block's output and not its inner channels, so that output is a unit of its own.
    yield FoldedUnit((FoldedLayer(Act()),))


def _mobilenet_units(model: Any) -> Iterator[FoldedUnit]:
    yield FoldedUnit(_fold(model.conv_stem, model.bn1))
    units = [_mobilenet_block(block) for stage in model.blocks for block in stage]
    while units:
        unit = units.pop(0)
        # MobileNetV4 begins with pairs of plain convolutions, and each pair is pruned as one block.
        if units and _is_plain_convolution(unit) and _is_plain_convolution(units[0]):
            following = units.pop(0).inner
            unit = FoldedUnit(unit.inner, following[:2], None, following[2:])
        yield unit
    if hasattr(model, "norm_head"):
        yield FoldedUnit((FoldedLayer(GlobalPool()), *_fold(model.conv_head, model.norm_head, model.act2)))
    elif last_layers := _fold(model.conv_head, model.bn2):
        yield FoldedUnit(last_layers)


FAMILIES = {"efficientnet": _mobilenet_units, "mobilenetv3": _mobilenet_units, "resnet": _resnet_units}
"""The function that splits a model into units, by the module of `timm.models` that defines the model."""


def _family_of(name: str) -> str:
    return next((family for family in FAMILIES if timm.models.is_model_in_modules(name, (family,))), "")


def _is_plain_convolution(unit: FoldedUnit) -> bool:
    return not unit.projection and unit.shortcut is None


def _mobilenet_block(block: Any) -> FoldedUnit:
    if type(block) not in _PROJECTION_NAMES:
        raise _UnsupportedError(f"the block {type(block).__name__}")
    # These blocks run their children in the order in which they hold them.
    names, children = zip(*block.named_children(), strict=True)
    projection = _PROJECTION_NAMES[type(block)]
    start = names.index(projection) if projection else len(names)
    inner, rest = _fold(*children[:start]), _fold(*children[start:])
    if rest and ((block.has_skip and len(rest) > 2) or getattr(rest[0].layer, "groups", 1) > 1):
        raise _UnsupportedError("a projection that is more than one plain convolution")
    return FoldedUnit(inner, rest[:2], () if block.has_skip else None, rest[2:])


def _without_tensors(layers: FoldedLayers) -> Stage:
    return tuple(folded.layer for folded in layers)


def _fold(*modules: nn.Module | None) -> FoldedLayers:
    """Convert a sequence of timm's modules to layers, folding each batch norm into the convolution before it."""
    layers: list[FoldedLayer] = []
    for module in _leaves(*modules):
        if isinstance(module, nn.BatchNorm2d):
            layers[-1:] = _fold_batch_norm(layers[-1], module), FoldedLayer(Norm())
        elif isinstance(module, nn.Conv2d) and module.bias is not None:
            # A layout's convolutions have no bias, so a norm carries it.
            layers += _convert(module), FoldedLayer(Norm())
        else:
            layers.append(_convert(module))
    return tuple(layers)


def _leaves(*modules: Any) -> Iterator[nn.Module]:
    for module in modules:
        if isinstance(module, nn.Sequential | timm_layers.ConvNormAct):
            yield from _leaves(*module.children())
        elif isinstance(module, timm_layers.BatchNormAct2d):
            yield from (module, *_leaves(module.act))
        elif module is not None and not isinstance(module, nn.Identity | timm_layers.DropPath):
            yield module


def _convert(module: Any) -> FoldedLayer:
    if type(module) in (nn.Conv2d, timm_layers.Conv2dSame):
        sizes = module.out_channels, module.kernel_size[0], module.stride[0], module.dilation[0], module.groups
        convolution = SameConv(*sizes) if isinstance(module, timm_layers.Conv2dSame) else Conv(*sizes)
        bias = torch.zeros(module.out_channels) if module.bias is None else module.bias.detach()
        return FoldedLayer(convolution, (module.weight.detach(), bias))
    if type(module) is mobile.SqueezeExcite:
        layer = SqueezeExcite(module.conv_reduce.out_channels, _activation(module.act1), _activation(module.gate))
        return FoldedLayer(layer, tuple(tensor.detach() for tensor in module.parameters()))
    if type(module) in (nn.MaxPool2d, nn.AvgPool2d):
        return FoldedLayer(
            Pool("max" if isinstance(module, nn.MaxPool2d) else "avg", module.kernel_size, module.stride)
        )
    return FoldedLayer(Act(_activation(module)))


def _activation(module: Any) -> Any:
    """Return the kind of an activation, which is a module, or for some gates a plain function."""
    if type(module) in _ACTIVATION_KINDS:
        return _ACTIVATION_KINDS[type(module)]
    if getattr(module, "__name__", None) == "hard_sigmoid":
        return "h_sigmoid"
    raise _UnsupportedError(f"the layer {type(module).__name__}")


def _fold_batch_norm(convolution: FoldedLayer, norm: Any) -> FoldedLayer:
    weight, bias = convolution.tensors
    scale = norm.weight / (norm.running_var + norm.eps).sqrt()
    tensors = weight * scale[:, None, None, None], (bias - norm.running_mean) * scale + norm.bias
    return FoldedLayer(convolution.layer, tensors)
