"""Make a torch module from what a user gave, and run it so that every operation shows."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from archfront.network.shapes import Shape


def make_module(make: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> nn.Module:
    """It shares nothing with any other, and its weights come from torch's generator."""
    given = [_fresh(each) for each in arguments], {name: _fresh(each) for name, each in keywords.items()}
    module = _fresh(make) if isinstance(make, nn.Module) else make(*given[0], **given[1])
    if not isinstance(module, nn.Module):
        raise TypeError(f"it gave {type(module).__name__}, not a torch module")
    return module


def _fresh(given: Any) -> Any:
    if not isinstance(given, nn.Module):
        return given
    module = copy.deepcopy(given)
    for part in reversed(list(module.modules())):
        # torch's own attention has only the private name.
        if callable(reset := getattr(part, "reset_parameters", getattr(part, "_reset_parameters", None))):
            reset()
    return module


def sized(module: nn.Module, shape: Shape) -> nn.Module:
    """Lazy layers learn their sizes from one pass."""
    if any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()])):
        with torch.no_grad():
            module.eval()(torch.zeros(1, *shape.sizes))
        module.train()
    return module


def has_matrices(module: nn.Module) -> bool:
    return any(nn.parameter.is_lazy(weight) or weight.ndim > 1 for weight in module.parameters())


@contextmanager
def own_generator(seed: int = 0) -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


@contextmanager
def unfused() -> Iterator[None]:
    """torch's fused attention and recurrent kernels hide their matrix products from counters and exporters."""
    before = torch.backends.mha.get_fastpath_enabled(), torch.backends.mkldnn.enabled
    torch.backends.mha.set_fastpath_enabled(False)
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before[0])
        torch.backends.mkldnn.enabled = before[1]
