"""The interface of a search space."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.network.blocks import Block
from archfront.network.layers import Zero
from archfront.network.layout import Genes, Layout
from archfront.spaces.literals import integer_list, read_literal

if TYPE_CHECKING:
    from archfront.network.module import Network

# Keeps the [architectures, steps] arrays of a large batch in the processor's cache.
CHUNK = 2048


class SurrogateSize(NamedTuple):
    """The width and depth of the small stand-in for a cell network that NASGraph converts: its surrogate network."""

    channels: int = 16
    cells: int = 1
    modules: int = 3


class Recognised(NamedTuple):
    """The space of an architecture, and whatever else its text alone tells."""

    space: str
    imagenet: bool = False
    """Whether the network keeps a pretrained ImageNet classifier."""
    timm_model: str | None = None
    """The timm model that its weights come from."""
    label: str | None = None
    """A short name for reports, if it has one."""


@dataclass(frozen=True)
class Space(ABC):
    """A search space: a family of networks, each encoded as a fixed-length vector of integer genes.

    Subclass it as a frozen dataclass that defines `name`, `choices` and `wire`. The space then works with every
    objective and command. Optionally override `shape_genes`, `canonical`, and `parse` with `spell`; the other members
    have defaults that suit most spaces. A `resolution` field, if there is one, is set by `--resolution` or `--data`.

    Args:
        classes: The number of logits. `--classes` and `--data` set it.

    Example:
        >>> from dataclasses import dataclass
        >>> import archfront
        >>> from archfront.layers import Act, Classifier, Conv, GlobalPool, Norm, op
        >>> @dataclass(frozen=True)
        ... class Kernels(archfront.Space):
        ...     name = "kernels"
        ...     choices = [[0, 1, 2]] * 4
        ...     resolution: int = 32
        ...
        ...     def wire(self):
        ...         net = archfront.Layout(self.resolution)
        ...         options = [op(f"conv_{k}", Conv(16, k), Norm(), Act()) for k in (1, 3, 5)]
        ...         x = net.image
        ...         for gene in range(4):
        ...             x = net.choose(gene, options, x)
        ...         net.add(op("head", GlobalPool(), Classifier(self.classes), in_graph=False), x)
        ...         return net
        >>> result = archfront.search(space=Kernels, objectives="avg_deg,macs", budget=50, winners=0)
    """

    name: ClassVar[str]
    """The name that runs and device profiles record."""
    default_maxima: ClassVar[dict[str, float]] = {}
    """Upper limits on objectives that apply unless the user sets others."""
    base_objectives: ClassVar[tuple[str, ...]] = ("avg_deg", "macs", "latency")
    """The objectives of a search that names none."""
    quality_objectives: ClassVar[tuple[str, ...]] = ()
    """Objectives known to predict accuracy here, best first. The first available is added to the default ones."""
    misleading_scores: ClassVar[dict[str, str]] = {}
    """A warning for each score that misleads when it is a search's only quality objective."""
    graph_caveat: ClassVar[str] = ""
    """A warning to show whenever this space's graphs are used."""
    weight_source: ClassVar[str] = "random"
    """The name of the source of a network's initial weights."""
    strategy: ClassVar[str] = "archfront.runs.strategy:Strategy"
    """The `module:Class` of the strategy that searches it."""
    takes_any_image: ClassVar[bool] = False
    """Whether input images may be greyscale or non-square."""
    default_winners: ClassVar[int] = 5
    """The number of winners, if `--winners` is not given."""
    has_few_blocks: ClassVar[bool] = True
    """Whether there are few enough distinct blocks to time each one. Otherwise latency is fitted to whole networks."""
    needs_time: ClassVar[bool] = False
    """Whether the space exists only within a search that has a time budget."""
    microcontroller_resolutions: ClassVar[tuple[int, ...] | None] = None
    """The default input sizes of a search for microcontrollers, if they differ from the usual ones."""
    own_formats: ClassVar[tuple[str, ...]] = ()
    """Export formats that only this space has."""

    classes: int = 1000

    @property
    @abstractmethod
    def choices(self) -> Sequence[Sequence[int]]:
        """The values that a search may propose, as one sequence for each gene.

        A repeated value is proposed more often. A gene that chooses an operation counts from 0.
        """

    @abstractmethod
    def wire(self, *shape_values: int) -> Layout:
        """Build the layout of all the networks that share one set of tensor shapes.

        Args:
            *shape_values: The value of each gene in `shape_genes`, in that order.

        Returns:
            A `Layout` from the image to the logits, in which the other genes choose operations.
        """

    @property
    def shape_genes(self) -> tuple[int, ...]:
        """The indexes of the genes that change tensor shapes. `wire` is given their values."""
        return ()

    def canonical(self, genes: Genes) -> Genes:
        """Rewrite genes so that two rows are equal exactly when they encode the same architecture.

        Override it if different genes can give the same network, for example when a gene is unused.

        Args:
            genes: An integer array of shape [architectures, genes], which must not be modified.

        Returns:
            The canonical genes, in an array of the same shape.
        """
        return genes

    def parse(self, text: str) -> Sequence[int]:
        """Parse the text of one architecture. It is the inverse of `spell`.

        Args:
            text: The architecture in any notation that the space accepts: by default, a JSON list of genes.

        Returns:
            Its canonical genes.

        Raises:
            InputError: If the text is not an architecture of this space.
        """
        genes = integer_list(read_literal(text), "genes", len(self.choices))
        for position, (value, allowed) in enumerate(zip(genes, self.choices, strict=True)):
            if value not in allowed:
                raise InputError(f"gene {position} is {value}, not one of {sorted(set(allowed))}")
        return self.canonical(np.array([genes]))[0].tolist()

    def parse_all(self, texts: Sequence[str]) -> Genes:
        """Parse many architectures into an array of shape [architectures, genes]."""
        return np.array([self.parse(text) for text in texts])

    def spell(self, genes: Sequence[int]) -> str:
        """Format one architecture as text, which identifies it in tables and in the store.

        Args:
            genes: The architecture's canonical genes.

        Returns:
            A text that `parse` reads back: by default, a JSON list of the genes.
        """
        return json.dumps(list(genes), separators=(",", ":"))

    def surrogate(self, size: SurrogateSize) -> "Space":
        """Return the space, with the same genes, of the reduced networks from which NASGraph builds graphs."""
        return self

    def miniature(self, size: SurrogateSize) -> "Space":
        """Return the space, with the same genes, of the reduced networks in which SWAP counts activation patterns."""
        return self.surrogate(size)

    @property
    def profiled_as(self) -> tuple[str, ...]:
        """The names of the spaces whose device profiles predict this one's networks."""
        return (self.name,)

    def calibration_space(self) -> "Space":
        """Return the space on which latency is calibrated, which does not depend on what a search is restricted to."""
        return self

    def searched_axes(self) -> dict[str, tuple[Any, ...]]:
        """Return the searched values of `resolution` and `width`, for those that are part of an architecture."""
        return {}

    def axis_values(self, genes: Genes) -> dict[str, NDArray[Any]]:
        """Return each architecture's resolution, and its value on every other searched axis."""
        sizes = self.by_layout(lambda layout, rows: np.full(len(rows), layout.steps[0].shape.height), genes)
        return {"resolution": sizes.astype(int)}

    @classmethod
    def adapts_to_small_images(cls) -> bool:
        """Return whether a data set of small images sets the resolution, when the user does not."""
        return hasattr(cls, "resolution")

    def likely_architectures(self) -> Genes | None:
        """Return architectures that lie nearer to the Pareto front than random ones do, if the space knows any."""
        return None

    def reachable_blocks(self) -> list[Block]:
        """List the non-empty blocks of every network that a search can propose. This assumes `has_few_blocks`."""
        shapes = product(*(sorted(set(self.choices[gene])) for gene in self.shape_genes))
        return [block for values in shapes for block in self.wire(*values).blocks if block.layers]

    def extremes(self) -> Genes:
        """Return the smallest and the largest architecture by MACs, found by hill climbing one gene at a time."""
        macs = self.summed(lambda block: block.macs)
        moves = np.array([(gene, value) for gene, values in enumerate(self.choices) for value in set(values)])
        extremes = []
        for sign in (1, -1):
            current = self.sample(1, np.random.default_rng(0))
            while True:
                neighbours = np.repeat(current, len(moves), axis=0)
                neighbours[np.arange(len(moves)), moves[:, 0]] = moves[:, 1]
                candidates = np.concatenate([current, self.canonical(neighbours)])
                best = np.argmin(sign * macs(candidates))
                if best == 0:
                    break
                current = candidates[[best]]
            extremes.append(current)
        return np.concatenate(extremes)

    def connected(self, genes: Genes) -> NDArray[np.bool_]:
        """Return, for each architecture, whether the logits depend on the image."""
        return self.by_layout(_carries_signal, genes) > 0

    def viability(self, genes: Genes) -> NDArray[np.float64]:
        """Rate each architecture as a candidate winner, from 0 if it is disconnected to 1 if it is worth training."""
        return self.connected(genes).astype(float)

    def sample(self, count: int, rng: np.random.Generator) -> Genes:
        """Draw random architectures, choosing each gene independently from `choices`.

        Args:
            count: How many to draw. They need not be distinct.
            rng: The source of randomness.

        Returns:
            Canonical genes, of shape [count, genes].
        """
        return self.canonical(np.column_stack([rng.choice(values, count) for values in self.choices]))

    def texts(self, genes: Genes) -> list[str]:
        """Format a batch of architectures, as `spell` formats one."""
        return [self.spell(row) for row in genes.tolist()]

    def layout(self, genes: Genes | Sequence[int]) -> Layout:
        """Return the cached layout that contains one architecture."""
        shape_values = tuple(int(genes[gene]) for gene in self.shape_genes)
        if shape_values not in self._layouts:
            self._layouts[shape_values] = self.wire(*shape_values)
        return self._layouts[shape_values]

    def input_size(self, genes: Genes | Sequence[int]) -> int:
        """Return the height in pixels of one architecture's input."""
        return self.layout(genes).steps[0].shape.height

    def module(self, genes: Genes | Sequence[int], seed: int = 0) -> "Network":
        """Build one architecture as a torch module.

        Args:
            genes: The architecture's genes.
            seed: The seed of its random weights. torch's global generator is left as it was.

        Returns:
            The network in evaluation mode, which maps [N, C, H, W] images to logits.
        """
        from archfront.network.module import build_network

        return build_network(self.layout(genes), np.asarray(genes), seed)

    def groups(self, genes: Genes) -> Iterator[tuple[Layout, NDArray[np.intp]]]:
        """Split a batch into chunks that share a layout, and yield each layout with the chunk's row indexes."""
        codes = np.zeros(len(genes), dtype=np.int64)
        for gene in self.shape_genes:
            codes = codes * (genes[:, gene].max(initial=0) + 1) + genes[:, gene]
        for code in np.unique(codes):
            rows = np.flatnonzero(codes == code)
            for start in range(0, len(rows), CHUNK):
                yield self.layout(genes[rows[0]]), rows[start : start + CHUNK]

    def summed(self, value: Callable[[Block], float | Sequence[float]]) -> Callable[[Genes], NDArray[np.float64]]:
        """Return a function that sums `value` over the blocks of each network in a batch.

        `value` is called once for each distinct block of a layout, and its results are cached.
        """
        tables: dict[Layout, NDArray[np.float64]] = {}

        def totals(layout: Layout, genes: Genes) -> NDArray[np.float64]:
            if layout not in tables:
                tables[layout] = layout.per_block(value)
            return tables[layout][layout.block_ids(genes)].sum(axis=1)

        return lambda genes: self.by_layout(totals, genes)

    def by_layout(self, function: Callable[[Layout, Genes], NDArray[np.float64]], genes: Genes) -> NDArray[np.float64]:
        """Apply `function` to each chunk of a batch that shares a layout, and return the results in batch order."""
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
    """Return 1 for each network with a path from image to logits that has no `Zero` layer, and else 0."""
    passes = layout.per_block(lambda block: not any(isinstance(layer, Zero) for layer, _ in block.layers))
    carries = passes[layout.block_ids(genes).T]
    carries[layout.image] = 1
    for index, step in enumerate(layout.steps[1:], start=1):
        arriving = carries[list(step.inputs)].max(axis=0)
        carries[index] = arriving * carries[index] if step.kind == "block" else arriving
    return carries[-1]
