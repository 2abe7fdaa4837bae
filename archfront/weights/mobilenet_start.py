"""Start OFA's supernet from timm's MobileNetV3-Large.

Up to the pooled features that network is exactly a subnet, with kernels and channels padded. Its hidden layer has a
bias, which OFA's lacks, so one pooled feature is made constant to carry it. Width 1.2 has a feature to spare and
gives timm's logits. Width 1.0 gives up the least useful of its 960, and comes close.

Padding keeps its random incoming weights, and only what reads it is zero. Zeros on both sides would never learn.
"""

from typing import Any

import torch
from ofa.imagenet_classification.elastic_nn.networks import OFAMobileNetV3
from torch import Tensor, nn

from archfront.common.errors import InputError
from archfront.weights.timm_models import create_timm

MODEL, TAG = "mobilenetv3_large_100", "ra_in1k"
CONSTANT = 3.0
"""The least positive value that hard swish leaves as it is."""

Layers = Any
"""A module of timm's or of ofa's, whose parts are reached by name."""


def mobilenet(name: str) -> nn.Module:
    if name not in (MODEL, f"{MODEL}.{TAG}"):
        raise InputError(
            f"--weights timm:{name} cannot start OFA's supernet. "
            f"Only timm:{MODEL} (its weights {TAG}) has the supernet's layers and normalises images as it does"
        )
    return create_timm(f"{MODEL}.{TAG}", pretrained=True)


@torch.no_grad()
def start_from(model: Layers, elastic: OFAMobileNetV3, *, with_classifier: bool) -> None:
    """`elastic` is new, so its kernel transforms, and the layers that `model` lacks, are the identity."""
    _place_layer(elastic.first_conv, model.conv_stem, model.bn1)
    (first,), *stages, (final,) = model.blocks
    _place_layer(elastic.blocks[0].conv.depth_conv, first.conv_dw, first.bn1)
    _place_layer(elastic.blocks[0].conv.point_linear, first.conv_pw, first.bn2)
    for stage, places in zip(stages, elastic.block_group_info, strict=True):
        for block, place in zip(stage, places, strict=False):
            _place_block(elastic.blocks[place].conv, block)
    _place_layer(elastic.final_expand_layer, final.conv, final.bn1)
    _place_hidden_layer(elastic, model.conv_head, final.bn1)
    if with_classifier:
        _place(elastic.classifier.linear.weight, model.classifier.weight)
        _place(elastic.classifier.linear.bias, model.classifier.bias)


def _place_block(target: Layers, block: Layers) -> None:
    """The most useful channels come first, since a narrower subnet keeps the first."""
    scale = block.bn3.weight / (block.bn3.running_var + block.bn3.eps).sqrt()
    effect = (block.conv_pwl.weight.flatten(1) * scale[:, None]).norm(dim=0) * _outputs(block.bn2).std(dim=0)
    order = effect.argsort(descending=True, stable=True)
    _place_layer(target.inverted_bottleneck, block.conv_pw, block.bn1, rows=order)
    _place_layer(target.depth_conv, block.conv_dw, block.bn2, rows=order)
    _place_layer(target.point_linear, block.conv_pwl, block.bn3, columns=order)
    if not isinstance(block.se, nn.Identity):
        gate, squeeze, excite = target.depth_conv.se.fc, block.se.conv_reduce, block.se.conv_expand
        strength = squeeze.weight.flatten(1).norm(dim=1) * excite.weight.flatten(1).norm(dim=0)
        units = strength.argsort(descending=True, stable=True)
        _place(gate.reduce.weight, squeeze.weight[units][:, order])
        _place(gate.reduce.bias, squeeze.bias[units])
        _place(gate.expand.weight, excite.weight[order][:, units])
        _place(gate.expand.bias, excite.bias[order])


def _place_hidden_layer(elastic: OFAMobileNetV3, hidden: Layers, features: Layers) -> None:
    weight, norm = elastic.feature_mix_layer.conv.weight, elastic.final_expand_layer.bn
    _place(weight, hidden.weight)
    bias, carrier = hidden.bias, hidden.in_channels
    if norm.num_features == hidden.in_channels:
        columns, outputs = hidden.weight.flatten(1), _outputs(features)
        carrier = int((columns.norm(dim=0) * outputs.std(dim=0)).argmin())
        bias = bias + columns[:, carrier] * outputs[:, carrier].mean()
    norm.weight[carrier], norm.bias[carrier] = 0, CONSTANT
    weight[: hidden.out_channels, carrier, 0, 0] = bias / CONSTANT


def _outputs(norm: Layers) -> Tensor:
    """[quantiles, channels]: what a batch norm and its activation give if their input is normal."""
    quantiles = torch.special.ndtri(torch.linspace(0.001, 0.999, 500))
    return norm.act(quantiles[:, None] * norm.weight + norm.bias)


def _place_layer(
    target: Layers,
    conv: nn.Conv2d,
    norm: Layers,
    *,
    rows: Tensor | slice = slice(None),
    columns: Tensor | slice = slice(None),
) -> None:
    own_conv = next(part for part in target.modules() if isinstance(part, nn.Conv2d))
    own_norm = next(part for part in target.modules() if isinstance(part, nn.BatchNorm2d))
    rim = (own_conv.kernel_size[0] - conv.kernel_size[0]) // 2
    _place(own_conv.weight, nn.functional.pad(conv.weight[rows][:, columns], [rim] * 4))
    for name in ("weight", "bias", "running_mean", "running_var"):
        _place(getattr(own_norm, name), getattr(norm, name)[rows])


def _place(target: Tensor, source: Tensor) -> None:
    """Fill the first outputs, which then ignore any further inputs."""
    target[: len(source)] = 0
    target[tuple(map(slice, source.shape))] = source
