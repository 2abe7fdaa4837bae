"""What every search space is."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.network import module as network
from archfront.network.layers import Block, Zero
from archfront.network.layout import Genes, Layout
from archfront.spaces.literals import read_literal, whole_numbers

# Keeps the [architectures, steps] arrays of a large batch in the processor's cache.
CHUNK = 2048


class Surrogate(NamedTuple):
    """The size of the network that NASGraph converts in a cell space."""

    channels: int = 16
    cells: int = 1
    modules: int = 3


class Recognised(NamedTuple):
    """What the text of an architecture says about it."""

    space: str
    imagenet: bool = False
    """Whether the network keeps a pretrained ImageNet classifier."""
    timm_model: str | None = None
    """The timm model that its weights come from."""
    label: str | None = None
    """A short name for reports, where it has one."""


@dataclass(frozen=True)
class Space(ABC):
    """A family of networks. A subclass gives `name`, `choices` and `wire`, and inherits the rest."""

    name: ClassVar[str]
    default_maxima: ClassVar[dict[str, float]] = {}
    usual_objectives: ClassVar[tuple[str, ...]] = ("avg_deg", "macs", "latency")
    known_qualities: ClassVar[tuple[str, ...]] = ()
    """Objectives that are known to rank this space, the best first. The first that applies is a default too."""
    misleading_scores: ClassVar[dict[str, str]] = {}
    """The warning for a search that has no other quality objective."""
    graph_caveat: ClassVar[str] = ""
    """The warning for any use of its graphs."""
    weight_source: ClassVar[str] = "random"
    strategy: ClassVar[str] = "archfront.runs.strategy:Strategy"
    """The `module:Class` of the strategy that searches it."""
    takes_any_image: ClassVar[bool] = False
    """Whether its input may be grey, or not square."""
    default_winners: ClassVar[int] = 5
    has_few_blocks: ClassVar[bool] = True
    """Whether they can all be timed alone. Otherwise latency is fitted to whole networks."""
    own_formats: ClassVar[tuple[str, ...]] = ()
    """Export formats that only this space has."""

    classes: int = 1000

    @property
    @abstractmethod
    def choices(self) -> Sequence[Sequence[int]]:
        """The values that a search proposes for each gene. A repeated value is proposed more often."""

    @abstractmethod
    def wire(self, *shape_values: int) -> Layout:
        """Every network whose `shape_genes` have these values."""

    @property
    def shape_genes(self) -> tuple[int, ...]:
        """The places of the genes that change tensor shapes. `wire` is given their values."""
        return ()

    def canonical(self, genes: Genes) -> Genes:
        """A batch in which two rows are equal if, and only if, they are the same architecture."""
        return genes

    def parse(self, text: str) -> Sequence[int]:
        """The canonical genes of an architecture in any spelling. Raises InputError."""
        genes = whole_numbers(read_literal(text), "genes", len(self.choices))
        for position, (value, allowed) in enumerate(zip(genes, self.choices, strict=True)):
            if value not in allowed:
                raise InputError(f"gene {position} is {value}, not one of {sorted(set(allowed))}")
        return self.canonical(np.array([genes]))[0].tolist()

    def parse_all(self, texts: Sequence[str]) -> Genes:
        return np.array([self.parse(text) for text in texts])

    def spell(self, genes: Sequence[int]) -> str:
        return json.dumps(list(genes), separators=(",", ":"))

    def surrogate(self, size: Surrogate) -> "Space":
        """The space, with the same genes, whose networks NASGraph converts."""
        return self

    def miniature(self, size: Surrogate) -> "Space":
        """The space, with the same genes, in whose networks SWAP counts patterns."""
        return self.surrogate(size)

    def typical(self) -> "Space":
        """The space on which latency is calibrated: the same whichever part of it a search covers."""
        return self

    def searched_axes(self) -> dict[str, tuple[Any, ...]]:
        """The values that a search proposes for `resolution` and `width`, where an architecture has its own."""
        return {}

    def axes_of(self, genes: Genes) -> dict[str, NDArray[Any]]:
        """Each architecture's resolution, and its value on every other searched axis."""
        sizes = self.by_layout(lambda layout, rows: np.full(len(rows), layout.steps[0].shape.height), genes)
        return {"resolution": sizes.astype(int)}

    @classmethod
    def keeps_small_images(cls) -> bool:
        """Whether small images set the resolution, where the user does not."""
        return hasattr(cls, "resolution")

    def likely_architectures(self) -> Genes | None:
        """Return architectures that lie nearer to a front than random ones do, if the space knows any."""
        return None

    def reachable_blocks(self) -> list[Block]:
        """The blocks that compute something, of every network that a search can propose, if they are few."""
        shapes = product(*(sorted(set(self.choices[gene])) for gene in self.shape_genes))
        return [block for values in shapes for block in self.wire(*values).blocks if block.layers]

    def extremes(self) -> Genes:
        """The smallest architecture and the largest by MACs, found by changing one gene at a time."""
        macs = self.summed(lambda block: block.macs)
        moves = np.array([(gene, value) for gene, values in enumerate(self.choices) for value in set(values)])
        ends = []
        for sign in (1, -1):
            best = self.sample(1, np.random.default_rng(0))
            while True:
                near = np.repeat(best, len(moves), axis=0)
                near[np.arange(len(moves)), moves[:, 0]] = moves[:, 1]
                near = np.concatenate([best, self.canonical(near)])
                if not (winner := np.argmin(sign * macs(near))):
                    break
                best = near[[winner]]
            ends.append(best)
        return np.concatenate(ends)

    def connected(self, genes: Genes) -> NDArray[np.bool_]:
        """Whether any signal gets from the image to the logits. A network without one can only guess."""
        return self.by_layout(_carries_signal, genes) > 0

    def soundness(self, genes: Genes) -> NDArray[np.float64]:
        """Grade networks as winners: 0 if one can only guess, and up to 1 for one that is worth training."""
        return self.connected(genes).astype(float)

    def sample(self, count: int, rng: np.random.Generator) -> Genes:
        return self.canonical(np.column_stack([rng.choice(values, count) for values in self.choices]))

    def texts(self, genes: Genes) -> list[str]:
        return [self.spell(row) for row in genes.tolist()]

    def layout(self, genes: Genes | Sequence[int]) -> Layout:
        """The layout that holds one architecture."""
        shape_values = tuple(int(genes[gene]) for gene in self.shape_genes)
        if shape_values not in self._layouts:
            self._layouts[shape_values] = self.wire(*shape_values)
        return self._layouts[shape_values]

    def input_size(self, genes: Genes | Sequence[int]) -> int:
        return self.layout(genes).steps[0].shape.height

    def module(self, genes: Genes | Sequence[int], seed: int = 0) -> "network.Network":
        """The architecture as a torch module in evaluation mode, with random weights."""
        return network.build_network(self.layout(genes), np.asarray(genes), seed)

    def groups(self, genes: Genes) -> Iterator[tuple[Layout, NDArray[np.intp]]]:
        """Split a batch into parts that share a layout, and yield each layout with its rows."""
        codes = np.zeros(len(genes), dtype=np.int64)
        for gene in self.shape_genes:
            codes = codes * (genes[:, gene].max(initial=0) + 1) + genes[:, gene]
        for code in np.unique(codes):
            rows = np.flatnonzero(codes == code)
            for start in range(0, len(rows), CHUNK):
                yield self.layout(genes[rows[0]]), rows[start : start + CHUNK]

    def summed(self, value: Callable[[Block], float | Sequence[float]]) -> Callable[[Genes], NDArray[np.float64]]:
        """A function of a batch that sums `value` over each network, and asks once for each distinct block."""
        tables: dict[Layout, NDArray[np.float64]] = {}

        def totals(layout: Layout, genes: Genes) -> NDArray[np.float64]:
            if layout not in tables:
                tables[layout] = layout.per_block(value)
            return tables[layout][layout.block_ids(genes)].sum(axis=1)

        return lambda genes: self.by_layout(totals, genes)

    def by_layout(self, function: Callable[[Layout, Genes], NDArray[np.float64]], genes: Genes) -> NDArray[np.float64]:
        """Apply `function` to each part of a batch that shares a layout, and keep the batch's order."""
        parts = [(rows, function(layout, genes[rows])) for layout, rows in self.groups(genes)]
        if not parts:
            return np.empty(0)
        values = np.empty((len(genes), *parts[0][1].shape[1:]))
        for rows, part in parts:
            values[rows] = part
        return values

    @cached_property
    def _layouts(self) -> dict[tuple[int, ...], Layout]:
        return {}


def _carries_signal(layout: Layout, genes: Genes) -> NDArray[np.float64]:
    passes = layout.per_block(lambda block: not any(isinstance(layer, Zero) for layer, _ in block.layers))
    carries = passes[layout.block_ids(genes).T]
    carries[layout.image] = 1
    for number, step in enumerate(layout.steps[1:], start=1):
        arriving = carries[list(step.inputs)].max(axis=0)
        carries[number] = arriving * carries[number] if step.kind == "block" else arriving
    return carries[-1]
