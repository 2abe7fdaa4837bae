"""What a torch module costs, from one pass of one input."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.flop_counter import FlopCounterMode

from archfront.common.files import digest
from archfront.network.custom.making import unfused
from archfront.network.shapes import Shape, shape_of

MATRIX_PRODUCTS = ("mm", "bmm", "baddbmm")


class Trace(NamedTuple):
    output: Shape
    macs: int
    params: int
    operations: int
    written: int
    """Elements, over all its operations."""
    peak: int
    """The most elements that it holds at once, with its output and without its input."""
    attends: bool
    """Whether it multiplies two matrices that both follow from its input."""
    changes_input: bool
    structure: str
    """A digest of its parts, their settings and its costs. Device profiles store it, so it must not change."""
    calls: str
    """A digest of its operations. It changes with any edit to what the module computes, and with torch's version."""


def trace_module(module: nn.Module, shape: Shape) -> Trace:
    source, parts = torch.randn(1, *shape.sizes), list(map(_described, module.modules()))
    before = source.clone()
    with torch.no_grad(), unfused(), FlopCounterMode(display=False) as counter, _Recorder(source) as recorder:
        output = module.eval()(source)
    if not isinstance(output, Tensor) or output.shape[:1] != (1,) or output.ndim not in (2, 3, 4):
        found = list(output.shape) if isinstance(output, Tensor) else f"a {type(output).__name__}"
        raise TypeError(f"it returns {found}, and not one tensor of [N, C, H, W], [N, tokens, C] or [N, C]")
    macs, params = counter.get_total_flops() // 2, sum(weight.numel() for weight in module.parameters())
    return Trace(
        output=shape_of(tuple(output.shape[1:])),
        macs=macs,
        params=params,
        operations=len(recorder.steps),
        written=sum(sum(step.made.values()) for step in recorder.steps),
        peak=max(_peak(recorder.steps, _memory(output)), output.numel()),
        attends=recorder.attends,
        changes_input=not torch.equal(source, before),
        structure=digest("\n".join([*parts, f"{list(output.shape)} {macs} {params}"])),
        calls=digest("\n".join(recorder.calls)),
    )


def _described(part: nn.Module) -> str:
    """torch's own layers gain attributes from release to release, and a user's may have no repr."""
    if type(part).__module__.startswith("torch.nn."):
        return f"{type(part).__name__}({part.extra_repr()})"
    settings = {
        name: getattr(value, "__name__", value)
        for name, value in sorted(vars(part).items())
        if name != "training" and not name.startswith("_")
    }
    plain = {name: value for name, value in settings.items() if all(map(_is_plain, tree_leaves(value)))}
    return f"{type(part).__name__}{plain}"


def _is_plain(value: object) -> bool:
    return isinstance(value, int | float | str)


class _Step(NamedTuple):
    """An operation on activations. Tensors are known by their memory, which views share."""

    read: set[int]
    made: dict[int, int]
    """The elements of each."""
    is_folded: bool
    """Runtimes fold batch norm and activations into the operation before them."""


class _Recorder(TorchDispatchMode):
    def __init__(self, source: Tensor) -> None:
        super().__init__()
        self.steps: list[_Step] = []
        self.calls: list[str] = []
        self.attends = False
        # They are kept alive, so that no address is used twice.
        self._activations = {_memory(source): source}

    def __torch_dispatch__(
        self, func: Any, types: Iterable[type], args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        self.calls.append(f"{name}{tree_map_only(Tensor, lambda each: list(each.shape), (args, kwargs))}")
        read = [memory for memory in _each_tensor(_memory, (args, kwargs)) if memory in self._activations]
        made = dict(_each_tensor(lambda each: (_memory(each), each), result))
        if read and (made := {memory: each for memory, each in made.items() if memory not in self._activations}):
            self._activations |= made
            is_folded = len(read) == 1 and (torch.Tag.pointwise in func.tags or "batch_norm" in name)
            self.steps.append(_Step(set(read), {memory: each.numel() for memory, each in made.items()}, is_folded))
            self.attends |= name in MATRIX_PRODUCTS and all(_memory(each) in read for each in args[-2:])
        elif read:
            self.steps[-1:] = [step._replace(read=step.read | set(read)) for step in self.steps[-1:]]
        return result


def _peak(steps: list[_Step], output: int) -> int:
    last_reader = {memory: place for place, step in enumerate(steps) for memory in step.read} | {output: len(steps)}
    alive: dict[int, int] = {}
    peak = 0
    for place, step in enumerate(steps):
        before, alive = alive, {memory: size for memory, size in alive.items() if last_reader.get(memory, 0) > place}
        peak = max(peak, sum(((alive if step.is_folded else before) | step.made).values()))
        alive |= {memory: size for memory, size in step.made.items() if memory in last_reader}
    return peak


def _memory(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _each_tensor(function: Callable[[Tensor], Any], values: Any) -> list[Any]:
    return [function(leaf) for leaf in tree_leaves(values) if isinstance(leaf, Tensor) and leaf.numel()]
