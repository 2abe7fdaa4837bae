"""The `ram` objective: the size of the tensor arena, planned as each interpreter does."""

from collections import Counter
from collections.abc import Callable, Iterable
from math import ceil
from typing import NamedTuple

from archfront.deploy.devices.operators import Operator, operators_of
from archfront.network.layout import Genes, Layout

ALIGNMENT, MICRO_ALIGNMENT = 64, 16
# Tensors below this fraction of the largest fit into the gaps that the others leave.
SMALL_SHARE = 1 / 64
# What LiteRT for Microcontrollers keeps, in bytes on a 64-bit machine: for itself, for each operator, more for each
# that has weights, and a multiplier and a shift for each of their output channels.
MICRO_INTERPRETER, MICRO_OPERATOR, MICRO_WEIGHTED, MICRO_CHANNEL = 730, 176, 60, 8


class _Buffer(NamedTuple):
    """A number of elements, or of bytes, that is in use from one operator to another, inclusive."""

    size: int
    first: int
    last: int


def arena_bytes(layout: Layout, genes: Genes, element_bytes: int) -> int:
    """Return the size of one architecture's tensor arena in LiteRT.

    The input is kept throughout. The other buffers go, largest first, into the tightest gap that is free while they
    live.
    """
    operators = operators_of(layout, genes, is_int8=element_bytes == 1)
    image, *others = _buffers(layout.steps[0].shape.elements, operators)
    ordered = [image._replace(last=len(operators)), *sorted(_large(others), key=lambda each: (-each.size, each.first))]
    return _planned(_in_bytes(ordered, element_bytes, ALIGNMENT), min)


def micro_arena_bytes(layout: Layout, genes: Genes, element_bytes: int) -> int:
    """Return the size of one architecture's whole arena in LiteRT for Microcontrollers, with its reference kernels.

    They need no scratch, and none runs in place. Buffers go, largest and latest first, into the first gap that is free.
    """
    operators = operators_of(layout, genes, is_int8=element_bytes == 1)
    plain = [operator._replace(scratch=0, may_overwrite=False) for operator in operators]
    buffers = _large(_buffers(layout.steps[0].shape.elements, plain))
    ordered = sorted(buffers, key=lambda buffer: buffer.size)[::-1]
    activations = _planned(_in_bytes(ordered, element_bytes, MICRO_ALIGNMENT), lambda gaps: gaps[0])
    weighted = sum(MICRO_WEIGHTED + MICRO_CHANNEL * operator.channels for operator in operators if operator.channels)
    return activations + MICRO_INTERPRETER + MICRO_OPERATOR * len(operators) + weighted


def _large(buffers: list[_Buffer]) -> list[_Buffer]:
    smallest = SMALL_SHARE * max((buffer.size for buffer in buffers), default=0)
    return [buffer for buffer in buffers if buffer.size >= smallest]


def _in_bytes(buffers: list[_Buffer], element_bytes: int, alignment: int) -> Iterable[_Buffer]:
    return (buffer._replace(size=ceil(buffer.size * element_bytes / alignment) * alignment) for buffer in buffers)


def _planned(buffers: Iterable[_Buffer], choose: Callable[[list[tuple[int, int]]], tuple[int, int]]) -> int:
    """Place buffers in turn, and return where the highest ends. `choose` takes the size and start of each free gap."""
    placed: list[tuple[int, int, int, int]] = []
    for size, first, last in buffers:
        end, gaps = 0, []
        for start, stop, _, _ in sorted(other for other in placed if other[2] <= last and first <= other[3]):
            if start - end >= size:
                gaps.append((start - end, end))
            end = max(end, stop)
        offset = choose(gaps)[1] if gaps else end
        placed.append((offset, offset + size, first, last))
    return max(stop for _, stop, _, _ in placed)


def _buffers(image: int, operators: list[Operator]) -> list[_Buffer]:
    """Return the buffers that the operators need, beginning with that of an image of `image` elements."""
    readers = Counter(tensor for operator in operators for tensor in operator.reads)
    spans, buffer_of = [[image, 0, 0]], [0]
    for time, (reads, written, scratch, may_overwrite, _) in enumerate(operators):
        for tensor in reads:
            spans[buffer_of[tensor]][2] = max(time, spans[buffer_of[tensor]][2])
        free = (
            buffer_of[tensor] for tensor in reads if readers[tensor] == 1 and spans[buffer_of[tensor]][0] == written
        )
        # Buffer 0 holds the image, which is never overwritten.
        buffer = next(free, 0) if may_overwrite else 0
        if not buffer:
            buffer = len(spans)
            spans.append([written, time, time])
        buffer_of.append(buffer)
        if scratch:
            spans.append([scratch, time, time])
    return [_Buffer(*span) for span in spans]
