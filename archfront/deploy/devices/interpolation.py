"""A block's time is nearly linear in its image's area, so it is timed at a few sizes and interpolated between them."""

from collections import defaultdict
from collections.abc import Callable, Iterable

import numpy as np

from archfront.network.layers import Block, Stage

# Up to this size, how the rows fill the processor's registers matters as much as the area.
SMALL_SIDE = 8
# The widest ratio of areas that is bridged.
WIDEST_GAP = 3.2


def interpolated_times(blocks: Iterable[Block], measure: Callable[[list[Block]], list[float]]) -> dict[str, float]:
    """Milliseconds for every block, by its key, from what `measure` gives for some of them."""
    families: dict[tuple[int, Stage], list[Block]] = defaultdict(list)
    for block in sorted({block.key: block for block in blocks}.values(), key=_area):
        families[block.input.channels, sum(block.op.stages, ())].append(block)
    anchors = [_anchors(family) for family in families.values()]
    timed = [block for some in anchors for block in some]
    measured = dict(zip((block.key for block in timed), measure(timed), strict=True))
    times: dict[str, float] = {}
    for family, some in zip(families.values(), anchors, strict=True):
        known = list(map(_area, some)), [measured[block.key] for block in some]
        times |= {block.key: float(np.interp(_area(block), *known)) for block in family}
    return times | measured


def _anchors(family: list[Block]) -> list[Block]:
    """Of blocks that differ only in size, the smallest first."""
    anchors = family[:1]
    for block, following in zip(family[1:], [*family[2:], None], strict=False):
        is_small = 1 < block.output.height <= SMALL_SIDE
        if not following or is_small or _area(following) > WIDEST_GAP * _area(anchors[-1]):
            anchors.append(block)
    return anchors


def _area(block: Block) -> int:
    return block.input.height * block.input.width
