"""A space's networks as one graph of steps, in which genes choose the block at each step.

The wiring is the same for every architecture of a layout, so a whole batch is looked up at once.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.network.blocks import Block, Op, has_custom_layer
from archfront.network.shapes import Shape

Genes = NDArray[np.int64]
"""One architecture as a vector, or a batch with one architecture a row."""

ALWAYS = -1

# Equal blocks are one object, so that what they cache is computed once for all layouts.
_block = cache(Block)


@dataclass(frozen=True)
class Step:
    """A node of a layout: the image, a sum, a concatenation, or a choice among blocks."""

    kind: Literal["image", "block", "sum", "concat"]
    inputs: tuple[int, ...]
    shape: Shape
    options: tuple[Block | None, ...] = ()
    gene: int | None = None
    condition_gene: int = 0
    condition_bits: int = ALWAYS
    """A bit mask of the values of `condition_gene` for which the step is present."""


class Link(NamedTuple):
    """A step that is present in one architecture, with those of its inputs that are present too."""

    number: int
    kind: str
    inputs: list[int]
    block: Block | None


class Layout:
    """The wiring of a space's networks, without weights: a graph of steps in which genes choose the blocks.

    Build it in order, from `Layout.image` to the logits. Each method returns the number of the step that it adds.

    Args:
        resolution: The side of a square colour image, or the input's full shape.

    Example:
        >>> net = Layout(32)
        >>> x = net.add(op("stem", Conv(16, 3), Norm(), Act()), net.image)
        >>> y = net.choose(0, [op("conv_3x3", Conv(16, 3)), op("conv_1x1", Conv(16))], x)
        >>> logits = net.add(op("head", GlobalPool(), Classifier(10)), net.sum(x, y))
    """

    image = 0

    def __init__(self, resolution: int | Shape) -> None:
        image = resolution if isinstance(resolution, Shape) else Shape(3, resolution, resolution)
        self.steps = [Step("image", (), image)]
        self.auxiliary: int | None = None
        """The step that feeds an auxiliary head in training, where the space has one."""

    def channels(self, step: int) -> int:
        """Return the number of channels that a step outputs."""
        return self.steps[step].shape.channels

    def add(self, op: Op, source: int) -> int:
        """Add an operation that every architecture applies to the step `source`, and return the new step's number."""
        return self.choose(None, [op], source)

    def choose(
        self,
        gene: int | None,
        options: Sequence[Op | None],
        source: int,
        only_if: tuple[int, Iterable[int]] | None = None,
    ) -> int:
        """Add a step whose operation a gene chooses.

        Args:
            gene: The index of the gene whose value indexes `options`, or None if there is only one option.
            options: Operations with equal output shapes. None leaves the step out of the sum that it feeds.
            source: The step that it reads.
            only_if: A gene's index and some values, from 0 to 62. The step is left out unless the gene has one of them.

        Returns:
            The new step's number.
        """
        blocks = tuple(_block(option, self.steps[source].shape) if option else None for option in options)
        shape = _common_shape([block.output for block in blocks if block], "the options of one step")
        condition = (only_if[0], sum(1 << value for value in set(only_if[1]))) if only_if else (0, ALWAYS)
        return self._append(Step("block", (source,), shape, blocks, gene, *condition))

    def sum(self, *sources: int) -> int:
        """Add the sum of steps of equal shape, and return its number. Terms that an architecture lacks are left out."""
        if len(sources) == 1:
            return sources[0]
        shape = _common_shape([self.steps[source].shape for source in sources], "the terms of a sum")
        return self._append(Step("sum", sources, shape))

    def concat(self, *sources: int) -> int:
        """Add the concatenation of steps along their channels, and return its number."""
        channels = sum(map(self.channels, sources))
        shapes = [self.steps[source].shape._replace(channels=channels) for source in sources]
        return self._append(Step("concat", sources, _common_shape(shapes, "the parts of a concatenation")))

    def _append(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    @cached_property
    def blocks(self) -> list[Block]:
        """The distinct blocks among all steps' options."""
        return list(dict.fromkeys(block for step in self.steps for block in step.options if block))

    @property
    def has_custom_layers(self) -> bool:
        """Whether any block has a custom torch layer, which may use any operator."""
        return any(has_custom_layer(stage) for block in self.blocks for stage in block.op.stages)

    def block_ids(self, genes: Genes) -> NDArray[np.intp]:
        """Return [architectures, steps] indexes into `blocks`, with `len(blocks)` where a step has no block."""
        table, starts, gene, is_chosen, condition_gene, condition_bits = self._lookup
        ids = table[starts + genes[:, gene] * is_chosen]
        if (condition_bits != ALWAYS).any():
            ids[(condition_bits >> np.minimum(genes[:, condition_gene], 63)) & 1 == 0] = len(self.blocks)
        return ids

    def per_block(self, value: Callable[[Block], float | Sequence[float]]) -> NDArray[np.float64]:
        """Return `value` of each block, followed by zeros for "no block": an array for `block_ids` to index."""
        values = np.array([value(block) for block in self.blocks], dtype=float)
        return np.concatenate([values, np.zeros_like(values[:1])])

    def resolve(self, genes: Genes) -> list[Block | None]:
        """Return the block at each step of one architecture, or None where it has none."""
        blocks = [*self.blocks, None]
        return [blocks[index] for index in self.block_ids(genes[None])[0]]

    def wiring(self, genes: Genes) -> list[Link]:
        """Return the steps that one architecture computes, in order."""
        links, present = [], {self.image}
        for number, (step, block) in enumerate(zip(self.steps, self.resolve(genes), strict=True)):
            inputs = [source for source in step.inputs if source in present]
            if not block and (step.kind == "block" or not inputs):
                continue
            if step.kind != "sum" and len(inputs) < len(step.inputs):
                raise ValueError(f"step {number} needs a step that is left out; only a sum can do without one")
            present.add(number)
            links.append(Link(number, step.kind, inputs, block))
        return links

    def parents(self, step: int) -> list[tuple[int, int]]:
        """Return the block steps (or the image) whose outputs make up `step`, each with its channel offset."""
        kind, inputs = self.steps[step].kind, self.steps[step].inputs
        if kind in ("image", "block"):
            return [(step, 0)]
        parents, start = [], 0
        for source in inputs:
            parents += [(parent, start + offset) for parent, offset in self.parents(source)]
            start += self.channels(source) if kind == "concat" else 0
        return parents

    @cached_property
    def _lookup(self) -> tuple[NDArray[np.intp], ...]:
        """A flat table of all steps' block indexes, and the arrays with which `block_ids` indexes it."""
        ids = {block: index for index, block in enumerate([*self.blocks, None])}
        table: list[int] = []
        columns = []
        for step in self.steps:
            is_chosen = step.gene is not None
            columns.append((len(table), step.gene or 0, is_chosen, step.condition_gene, step.condition_bits))
            table += [ids[block] for block in step.options or (None,)]
        return np.array(table), *np.array(columns).T


def _common_shape(shapes: list[Shape], what: str) -> Shape:
    if len(set(shapes)) != 1:
        raise ValueError(f"{what} must agree in shape, but have {sorted({tuple(shape.sizes) for shape in shapes})}")
    return shapes[0]
