"""Initialise OFA's supernet from timm's MobileNetV3-Large.

Up to the pooled features that network is exactly a subnet, with kernels and channels padded. Its hidden layer has a
bias, which OFA's lacks, so one pooled feature is made constant to carry it. Width 1.2 has a feature to spare and
gives timm's logits. Width 1.0 gives up the least important of its 960, and comes close.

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
"""The smallest positive value that hard swish leaves unchanged."""

Layers = Any
"""A module from timm or ofa, whose children are accessed as attributes."""


def mobilenet(name: str) -> nn.Module:
    """Load the one pretrained timm model that can initialise the supernet. Raise InputError for any other name."""
    if name not in (MODEL, f"{MODEL}.{TAG}"):
        raise InputError(
            f"--weights timm:{name} cannot start OFA's supernet. "
            f"Only timm:{MODEL} (its weights {TAG}) has the supernet's layers and normalises images as it does"
        )
    return create_timm(f"{MODEL}.{TAG}", pretrained=True)


@torch.no_grad()
def start_from(model: Layers, elastic: OFAMobileNetV3, *, with_classifier: bool) -> None:
    """Copy the weights of timm's `model` into the supernet `elastic`.

    `elastic` must be new, so that its kernel transforms, and the layers that `model` lacks, are the identity.
    """
    _copy_layer(elastic.first_conv, model.conv_stem, model.bn1)
    (first,), *stages, (final,) = model.blocks
    _copy_layer(elastic.blocks[0].conv.depth_conv, first.conv_dw, first.bn1)
    _copy_layer(elastic.blocks[0].conv.point_linear, first.conv_pw, first.bn2)
    for stage, indexes in zip(stages, elastic.block_group_info, strict=True):
        for block, index in zip(stage, indexes, strict=False):
            _copy_block(elastic.blocks[index].conv, block)
    _copy_layer(elastic.final_expand_layer, final.conv, final.bn1)
    _copy_hidden_layer(elastic, model.conv_head, final.bn1)
    if with_classifier:
        _copy_tensor(elastic.classifier.linear.weight, model.classifier.weight)
        _copy_tensor(elastic.classifier.linear.bias, model.classifier.bias)


def _copy_block(target: Layers, block: Layers) -> None:
    """Copy a block with its most important channels first, since a narrower subnet keeps the first."""
    scale = block.bn3.weight / (block.bn3.running_var + block.bn3.eps).sqrt()
    importance = (block.conv_pwl.weight.flatten(1) * scale[:, None]).norm(dim=0) * _output_quantiles(block.bn2).std(
        dim=0
    )
    order = importance.argsort(descending=True, stable=True)
    _copy_layer(target.inverted_bottleneck, block.conv_pw, block.bn1, rows=order)
    _copy_layer(target.depth_conv, block.conv_dw, block.bn2, rows=order)
    _copy_layer(target.point_linear, block.conv_pwl, block.bn3, columns=order)
    if not isinstance(block.se, nn.Identity):
        gate, squeeze, excite = target.depth_conv.se.fc, block.se.conv_reduce, block.se.conv_expand
        strength = squeeze.weight.flatten(1).norm(dim=1) * excite.weight.flatten(1).norm(dim=0)
        units = strength.argsort(descending=True, stable=True)
        _copy_tensor(gate.reduce.weight, squeeze.weight[units][:, order])
        _copy_tensor(gate.reduce.bias, squeeze.bias[units])
        _copy_tensor(gate.expand.weight, excite.weight[order][:, units])
        _copy_tensor(gate.expand.bias, excite.bias[order])


def _copy_hidden_layer(elastic: OFAMobileNetV3, hidden: Layers, features: Layers) -> None:
    weight, norm = elastic.feature_mix_layer.conv.weight, elastic.final_expand_layer.bn
    _copy_tensor(weight, hidden.weight)
    bias, carrier = hidden.bias, hidden.in_channels
    if norm.num_features == hidden.in_channels:
        columns, outputs = hidden.weight.flatten(1), _output_quantiles(features)
        carrier = int((columns.norm(dim=0) * outputs.std(dim=0)).argmin())
        bias = bias + columns[:, carrier] * outputs[:, carrier].mean()
    norm.weight[carrier], norm.bias[carrier] = 0, CONSTANT
    weight[: hidden.out_channels, carrier, 0, 0] = bias / CONSTANT


def _output_quantiles(norm: Layers) -> Tensor:
    """Return [quantiles, channels]: the output of a batch norm and its activation for normally distributed input."""
    quantiles = torch.special.ndtri(torch.linspace(0.001, 0.999, 500))
    return norm.act(quantiles[:, None] * norm.weight + norm.bias)


def _copy_layer(
    target: Layers,
    conv: nn.Conv2d,
    norm: Layers,
    *,
    rows: Tensor | slice = slice(None),
    columns: Tensor | slice = slice(None),
) -> None:
    target_conv = next(part for part in target.modules() if isinstance(part, nn.Conv2d))
    target_norm = next(part for part in target.modules() if isinstance(part, nn.BatchNorm2d))
    padding = (target_conv.kernel_size[0] - conv.kernel_size[0]) // 2
    _copy_tensor(target_conv.weight, nn.functional.pad(conv.weight[rows][:, columns], [padding] * 4))
    for name in ("weight", "bias", "running_mean", "running_var"):
        _copy_tensor(getattr(target_norm, name), getattr(norm, name)[rows])


def _copy_tensor(target: Tensor, source: Tensor) -> None:
    """Copy `source` into the first output channels of `target`, and zero their weights on any further inputs."""
    target[: len(source)] = 0
    target[tuple(map(slice, source.shape))] = source
