"""What the head of any cut reads of a fixed set of images. Cuts that begin alike share that part of the work."""

from collections.abc import Callable

import torch
from torch import Tensor

from archfront.datasets.preprocessing import Preprocessing
from archfront.spaces.pretrained.cuts import Cut
from archfront.weights.pretrained.cutter import Cutter, prefix
from archfront.weights.pretrained.photos import batch_rows
from archfront.weights.pretrained.pieces import head_input, joined, moments, run
from archfront.weights.pretrained.recent import Recent

ACTIVATION_BYTES, POOLED_BYTES = 200e6, 100e6
LARGEST_ACTIVATION = ACTIVATION_BYTES / 10
# From this stride on pooling is cheap, so it is done for the sake of shorter cuts that may follow.
POOLED_FROM_STRIDE = 16


class FeatureCache:
    def __init__(self, count: int, batch: Callable[[range, Preprocessing], Tensor], share: float) -> None:
        """`share` is its part of the bounds on memory."""
        self.count, self.batch = count, batch
        self._activations: Recent[Tensor] = Recent(share * ACTIVATION_BYTES)
        self._pooled: Recent[Tensor] = Recent(share * POOLED_BYTES)

    def features(self, cut: Cut, cutter: Cutter) -> Tensor:
        known = {place: self._pooled.get(prefix(cut, place)) for place in cut.pooled_places}
        pooled = {place: each for place, each in known.items() if each is not None}
        if missing := known.keys() - pooled.keys():
            pooled |= self._forward(cut, cutter, min(missing), max(missing))
        return head_input(cut, pooled)

    def _forward(self, cut: Cut, cutter: Cutter, first: int, last: int) -> dict[int, Tensor]:
        """From the latest activation that is known before the unit `first`."""
        earlier = ((place + 1, self._activations.get(prefix(cut, place))) for place in reversed(range(first)))
        start, entering = next(((place, x) for place, x in earlier if x is not None), (0, None))
        units = [(place, unit) for place, unit in enumerate(cutter.chain(cut)) if unit and start <= place <= last]
        pooled: dict[int, list[Tensor]] = {}
        outputs: dict[int, list[Tensor]] = {}
        for rows in batch_rows(self.count, cut.resolution):
            x = self.batch(rows, cutter.steps(cut.resolution)) if entering is None else entering[rows.start : rows.stop]
            for place, unit in units:
                inner = run(unit.inner, x)
                if place >= first or inner.shape[2] * POOLED_FROM_STRIDE <= cut.resolution:
                    pooled.setdefault(place, []).append(moments(inner))
                if place < last:
                    x = run(unit.after, joined(unit, x, inner))
                    if x[0].nbytes * self.count <= LARGEST_ACTIVATION:
                        outputs.setdefault(place, []).append(x)
        for place, parts in outputs.items():
            self._activations.put(prefix(cut, place), whole := torch.cat(parts), whole.nbytes)
        found = {place: torch.cat(parts) for place, parts in pooled.items()}
        for place, each in found.items():
            self._pooled.put(prefix(cut, place), each, each.nbytes)
        return found
