"""A space's networks as one graph of steps, in which genes choose the block at each step.

The wiring is the same for every architecture of a layout, so a whole batch is looked up at once.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.network.layers import Block, Op, Shape, holds_module

Genes = NDArray[np.int64]
"""One architecture as a vector, or a batch with one architecture a row."""

ALWAYS = -1

# Equal blocks are one object, so that what they cache is computed once for all layouts.
_block = cache(Block)


@dataclass(frozen=True)
class Step:
    kind: Literal["image", "block", "sum", "concat"]
    inputs: tuple[int, ...]
    shape: Shape
    options: tuple[Block | None, ...] = ()
    gene: int | None = None
    condition_gene: int = 0
    condition_bits: int = ALWAYS


class Link(NamedTuple):
    """A step that one architecture has, with those of its inputs that it has too."""

    number: int
    kind: str
    inputs: list[int]
    block: Block | None


class Layout:
    """Built in order, from `image` to the logits. Each method returns the number of the step it adds."""

    image = 0

    def __init__(self, resolution: int | Shape) -> None:
        """A number is the side of a square colour image."""
        image = resolution if isinstance(resolution, Shape) else Shape(3, resolution, resolution)
        self.steps = [Step("image", (), image)]
        self.auxiliary: int | None = None
        """The step that feeds an auxiliary head in training, where the space has one."""

    def channels(self, step: int) -> int:
        return self.steps[step].shape.channels

    def add(self, op: Op, source: int) -> int:
        """A block that every architecture has."""
        return self.choose(None, [op], source)

    def choose(
        self,
        gene: int | None,
        options: Sequence[Op | None],
        source: int,
        only_if: tuple[int, Iterable[int]] | None = None,
    ) -> int:
        """The block `options[value of gene]`.

        The step is left out of the sum that it feeds where that option is None, and where the gene
        named by `only_if` has none of the values (0 to 62) beside it.
        """
        blocks = tuple(_block(option, self.steps[source].shape) if option else None for option in options)
        shape = _only_shape([block.output for block in blocks if block], "the options of one step")
        condition = (only_if[0], sum(1 << value for value in set(only_if[1]))) if only_if else (0, ALWAYS)
        return self._append(Step("block", (source,), shape, blocks, gene, *condition))

    def sum(self, *sources: int) -> int:
        if len(sources) == 1:
            return sources[0]
        shape = _only_shape([self.steps[source].shape for source in sources], "the terms of a sum")
        return self._append(Step("sum", sources, shape))

    def concat(self, *sources: int) -> int:
        channels = sum(map(self.channels, sources))
        shapes = [self.steps[source].shape._replace(channels=channels) for source in sources]
        return self._append(Step("concat", sources, _only_shape(shapes, "the parts of a concatenation")))

    def _append(self, step: Step) -> int:
        self.steps.append(step)
        return len(self.steps) - 1

    @cached_property
    def blocks(self) -> list[Block]:
        """The distinct blocks."""
        return list(dict.fromkeys(block for step in self.steps for block in step.options if block))

    @property
    def holds_modules(self) -> bool:
        """Whether it has torch modules as layers, which may use any operator."""
        return any(holds_module(stage) for block in self.blocks for stage in block.op.stages)

    def block_ids(self, genes: Genes) -> NDArray[np.intp]:
        """[architectures, steps] indexes into `blocks`; `len(blocks)` where a step holds no block."""
        table, starts, gene, is_chosen, condition_gene, condition_bits = self._lookup
        ids = table[starts + genes[:, gene] * is_chosen]
        if (condition_bits != ALWAYS).any():
            ids[(condition_bits >> np.minimum(genes[:, condition_gene], 63)) & 1 == 0] = len(self.blocks)
        return ids

    def per_block(self, value: Callable[[Block], float | Sequence[float]]) -> NDArray[np.float64]:
        """A value, or a row of them, for each block and then zero: an array for `block_ids` to index."""
        values = np.array([value(block) for block in self.blocks], dtype=float)
        return np.concatenate([values, np.zeros_like(values[:1])])

    def resolve(self, genes: Genes) -> list[Block | None]:
        """The block at each step of one architecture."""
        blocks = [*self.blocks, None]
        return [blocks[index] for index in self.block_ids(genes[None])[0]]

    def wiring(self, genes: Genes) -> list[Link]:
        """What one architecture computes, in order."""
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
        """The block steps (or the image) whose outputs make up `step`, each with its channel offset."""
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
        ids = {block: index for index, block in enumerate([*self.blocks, None])}
        table: list[int] = []
        columns = []
        for step in self.steps:
            is_chosen = step.gene is not None
            columns.append((len(table), step.gene or 0, is_chosen, step.condition_gene, step.condition_bits))
            table += [ids[block] for block in step.options or (None,)]
        return np.array(table), *np.array(columns).T


def _only_shape(shapes: list[Shape], what: str) -> Shape:
    if len(set(shapes)) != 1:
        raise ValueError(f"{what} must agree in shape, but have {sorted({tuple(shape.sizes) for shape in shapes})}")
    return shapes[0]
