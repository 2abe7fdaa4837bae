"""Count the MACs and parameters of a real torch module, as a check on the sums over blocks."""

import torch
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from archfront.network.custom.instantiate import unfused


def count_module(module: nn.Module, size: int | tuple[int, ...]) -> tuple[int, int]:
    """Return a module's MACs for one image, given by its side or its shape, and its number of parameters."""
    shape = (3, size, size) if isinstance(size, int) else size
    with torch.no_grad(), unfused(), FlopCounterMode(display=False) as counter:
        module(torch.zeros(1, *shape))
    return counter.get_total_flops() // 2, sum(parameter.numel() for parameter in module.parameters())
