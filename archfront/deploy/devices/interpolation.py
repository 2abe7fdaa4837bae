"""Time a block at a few input sizes and interpolate between them: its time is nearly linear in the input's area."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from archfront.network.blocks import Block, Stage

# Up to this size, how the rows fill the processor's registers matters as much as the area.
SMALL_SIDE = 8
# The widest ratio of areas that is interpolated across.
WIDEST_GAP = 3.2


def interpolated_times(blocks: Iterable[Block], measure: Callable[[list[Block]], list[float]]) -> dict[str, float]:
    """Return every block's milliseconds by its key, calling `measure` on only some of them."""
    families: dict[tuple[int, Stage], list[Block]] = defaultdict(list)
    for block in sorted({block.key: block for block in blocks}.values(), key=_area):
        families[block.input.channels, sum(block.op.stages, ())].append(block)
    anchors = [_anchors(family) for family in families.values()]
    timed = [block for subset in anchors for block in subset]
    measured = dict(zip((block.key for block in timed), measure(timed), strict=True))
    times: dict[str, float] = {}
    for family, subset in zip(families.values(), anchors, strict=True):
        known = list(map(_area, subset)), [measured[block.key] for block in subset]
        times |= {block.key: float(np.interp(_area(block), *known)) for block in family}
    return times | measured


def _anchors(family: list[Block]) -> list[Block]:
    """Choose which to time among blocks that differ only in input size, given smallest first."""
    anchors = family[:1]
    for block, following in zip(family[1:], [*family[2:], None], strict=False):
        is_small = 1 < block.output.height <= SMALL_SIDE
        if not following or is_small or _area(following) > WIDEST_GAP * _area(anchors[-1]):
            anchors.append(block)
    return anchors


def _area(block: Block) -> int:
    return block.input.height * block.input.width
