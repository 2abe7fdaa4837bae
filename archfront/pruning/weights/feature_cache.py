"""What the head of any cut reads of a fixed set of images. One forward pass serves every shorter cut of it too."""

from torch import Tensor

from archfront.pruning.cuts import Cut, layout_of
from archfront.pruning.weights.assembly import feature_reader
from archfront.pruning.weights.cutter import Cutter, prefix
from archfront.pruning.weights.photos import Photos
from archfront.pruning.weights.pieces import head_input
from archfront.pruning.weights.recent import Recent

# Blocks before this share of a model are large, and so are pooled only when asked for.
SELDOM_POOLED = 0.25


class FeatureCache:
    def __init__(self, photos: Photos, count: int, most_bytes: float) -> None:
        self.photos, self.count = photos, count
        self._pooled: Recent[Tensor] = Recent(most_bytes)

    def features(self, cut: Cut, cutter: Cutter) -> Tensor:
        known = {place: self._pooled.get(prefix(cut, place)) for place in cut.pooled_places}
        pooled = {place: each for place, each in known.items() if each is not None}
        return head_input(cut, pooled if len(pooled) == len(known) else self._forward(cut, cutter))

    def _forward(self, cut: Cut, cutter: Cutter) -> dict[int, Tensor]:
        later = len(cut.trims) - int(SELDOM_POOLED * len(cut.units))
        wide = cut._replace(pooled=max(cut.pooled, later), deviations=True)
        found = self.photos.read(feature_reader(wide, cutter.chain(cut)), self.count, cutter.steps(cut.resolution))
        layout, pooled = layout_of(wide, None), {}
        sizes = [layout.channels(step) for step, _ in layout.parents(len(layout.steps) - 1)]
        for place, part in zip(wide.pooled_places, found.split(sizes, dim=1), strict=True):
            pooled[place] = part.clone().view(len(part), 2 if wide.reads_deviations(place) else 1, -1)
            self._pooled.put(prefix(cut, place), pooled[place], part.nbytes)
        return pooled
