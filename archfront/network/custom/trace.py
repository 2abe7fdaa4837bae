"""Measure a torch module's output shape and costs by tracing one forward pass."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.flop_counter import FlopCounterMode

from archfront.common.files import digest
from archfront.network.custom.instantiate import unfused
from archfront.network.shapes import Shape, shape_of

MATRIX_PRODUCTS = ("mm", "bmm", "baddbmm")


class Trace(NamedTuple):
    """What one forward pass of a module showed, for one input."""

    output: Shape
    macs: int
    params: int
    operations: int
    written: int
    """The total elements that its operations write."""
    peak: int
    """The most elements that it holds at once, including its output but not its input."""
    attends: bool
    """Whether it multiplies two matrices that both depend on its input, as attention does."""
    changes_input: bool
    structure: str
    """A digest of its parts, their settings and its costs. Device profiles store it, so it must not change."""
    calls: str
    """A digest of its operations. It changes with any edit to what the module computes, and with torch's version."""


def trace_module(module: nn.Module, shape: Shape) -> Trace:
    """Run a module once on random input of `shape`. Raises TypeError unless it returns one batched tensor."""
    source, parts = torch.randn(1, *shape.sizes), list(map(_description, module.modules()))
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
        operations=len(recorder.operations),
        written=sum(sum(operation.written.values()) for operation in recorder.operations),
        peak=max(_peak(recorder.operations, _storage(output)), output.numel()),
        attends=recorder.attends,
        changes_input=not torch.equal(source, before),
        structure=digest("\n".join([*parts, f"{list(output.shape)} {macs} {params}"])),
        calls=digest("\n".join(recorder.calls)),
    )


def _description(part: nn.Module) -> str:
    """Describe one submodule for `Trace.structure`.

    torch's own layers gain attributes from release to release, so they are described by `extra_repr`. A user's may have
    no repr, so they are described by their plain attributes.
    """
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


class _Operation(NamedTuple):
    """An operation on activations. Tensors are identified by the address of their storage, which views share."""

    read: set[int]
    written: dict[int, int]
    """The number of elements in each new tensor."""
    is_folded: bool
    """Whether it is a batch norm or an activation, which runtimes fold into the operation before it."""


class _Recorder(TorchDispatchMode):
    """Records every operation that depends on the `source` tensor."""

    def __init__(self, source: Tensor) -> None:
        super().__init__()
        self.operations: list[_Operation] = []
        self.calls: list[str] = []
        self.attends = False
        # Activations are kept alive, so that no address is used twice.
        self._activations = {_storage(source): source}

    def __torch_dispatch__(
        self, func: Any, types: Iterable[type], args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        result, name = func(*args, **(kwargs or {})), func.overloadpacket.__name__
        self.calls.append(f"{name}{tree_map_only(Tensor, lambda tensor: list(tensor.shape), (args, kwargs))}")
        read = [storage for storage in _map_tensors(_storage, (args, kwargs)) if storage in self._activations]
        written = dict(_map_tensors(lambda tensor: (_storage(tensor), tensor), result))
        written = {storage: tensor for storage, tensor in written.items() if storage not in self._activations}
        if read and written:
            self._activations |= written
            is_folded = len(read) == 1 and (torch.Tag.pointwise in func.tags or "batch_norm" in name)
            sizes = {storage: tensor.numel() for storage, tensor in written.items()}
            self.operations.append(_Operation(set(read), sizes, is_folded))
            self.attends |= name in MATRIX_PRODUCTS and all(_storage(tensor) in read for tensor in args[-2:])
        elif read and self.operations:
            # A view or an in-place operation allocates nothing, but keeps its inputs alive until now.
            self.operations[-1].read.update(read)
        return result


def _peak(operations: list[_Operation], output: int) -> int:
    """Return the most elements that are alive at once, when each tensor is freed after its last reader."""
    last_reader = {storage: index for index, operation in enumerate(operations) for storage in operation.read}
    last_reader[output] = len(operations)
    alive: dict[int, int] = {}
    peak = 0
    for index, operation in enumerate(operations):
        before = alive
        alive = {storage: size for storage, size in alive.items() if last_reader.get(storage, 0) > index}
        peak = max(peak, sum(((alive if operation.is_folded else before) | operation.written).values()))
        alive |= {storage: size for storage, size in operation.written.items() if storage in last_reader}
    return peak


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _map_tensors(function: Callable[[Tensor], Any], values: Any) -> list[Any]:
    return [function(leaf) for leaf in tree_leaves(values) if isinstance(leaf, Tensor) and leaf.numel()]
