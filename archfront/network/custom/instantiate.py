"""Build the torch module of a custom layer, and run it so that counters and exporters see every operation."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from archfront.network.shapes import Shape


def make_module(make: Callable[..., Any], arguments: Sequence[Any], keywords: Mapping[str, Any]) -> nn.Module:
    """Return a new module that shares no weights with any other, initialised from torch's global generator."""
    arguments = [_reinitialised(value) for value in arguments]
    keywords = {name: _reinitialised(value) for name, value in keywords.items()}
    module = _reinitialised(make) if isinstance(make, nn.Module) else make(*arguments, **keywords)
    if not isinstance(module, nn.Module):
        raise TypeError(f"it gave {type(module).__name__}, not a torch module")
    return module


def _reinitialised(value: Any) -> Any:
    """Return a copy of a module with new weights, or any other value unchanged."""
    if not isinstance(value, nn.Module):
        return value
    module = copy.deepcopy(value)
    for part in reversed(list(module.modules())):
        # torch's own attention has only the private name.
        if callable(reset := getattr(part, "reset_parameters", getattr(part, "_reset_parameters", None))):
            reset()
    return module


def materialised(module: nn.Module, shape: Shape) -> nn.Module:
    """Return the module after one forward pass, if it has lazy layers that need that to learn their sizes."""
    if any(map(nn.parameter.is_lazy, [*module.parameters(), *module.buffers()])):
        with torch.no_grad():
            module.eval()(torch.zeros(1, *shape.sizes))
        module.train()
    return module


def has_matrices(module: nn.Module) -> bool:
    """Return whether a module has a parameter of more than one dimension."""
    return any(nn.parameter.is_lazy(weight) or weight.ndim > 1 for weight in module.parameters())


@contextmanager
def unfused() -> Iterator[None]:
    """Disable torch's fused attention and recurrent kernels, which hide matrix products from counters and exporters."""
    before = torch.backends.mha.get_fastpath_enabled(), torch.backends.mkldnn.enabled
    torch.backends.mha.set_fastpath_enabled(False)
    torch.backends.mkldnn.enabled = False  # type: ignore[assignment]
    try:
        with sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        torch.backends.mha.set_fastpath_enabled(before[0])
        torch.backends.mkldnn.enabled = before[1]
