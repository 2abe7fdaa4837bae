"""Count a real torch module, as a check on the sums over blocks."""

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode


def count_module(module: nn.Module, size: int) -> tuple[int, int]:
    """MACs for one image, and parameters."""
    with torch.no_grad(), FlopCounterMode(display=False) as counter:
        module(torch.zeros(1, 3, size, size))
    return counter.get_total_flops() // 2, sum(parameter.numel() for parameter in module.parameters())
