"""A depthwise convolution with frozen weights, whose gradient is another forward convolution.

On a CPU in bfloat16, torch's own backward pass takes over ten times as long as the forward one.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class FrozenDepthwise(torch.autograd.Function):
    """`conv2d` with one filter for each channel. Only its input gets a gradient."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: tuple[int, int], dilation: int
    ) -> Tensor:
        """Convolve `x`, which must be [images, channels, height, width]."""
        ctx.settings = weight, x.shape, stride, padding, dilation
        return functional.conv2d(x, weight, bias, stride, padding, dilation, len(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        """Convolve the gradient with the flipped filters, after filling the positions that the stride skipped."""
        weight, (images, channels, *sides), stride, padding, dilation = ctx.settings
        reach = dilation * (weight.shape[-1] - 1)
        if stride > 1:
            height, width = (side + 2 * pad - reach for side, pad in zip(sides, padding, strict=True))
            spread = gradient.new_zeros(images, height, width, channels).permute(0, 3, 1, 2)
            spread[..., ::stride, ::stride] = gradient
            gradient = spread
        margins = [reach - pad for pad in padding]
        return functional.conv2d(gradient, weight.flip(2, 3), None, 1, margins, dilation, channels), *[None] * 5
