"""The accuracies by which a search compares networks that it trains, or whose weights it inherits."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from archfront.datasets.balance import balanced_accuracy, recalls
from archfront.datasets.images import Data
from archfront.network.layout import Genes
from archfront.network.module import Network
from archfront.spaces.space import Space
from archfront.training.accuracy import score_at_own_sizes
from archfront.training.classifier import require_recalls


class HeldOutScores:
    """Scores networks on a search's held-out images, once for all the objectives that are accuracies.

    `networks` gives the torch modules of a batch. With `recalibrates`, their batch norm is first fitted to the
    training images.
    """

    def __init__(
        self, space: Space, data: Data, networks: Callable[[Genes], list[Network]], *, recalibrates: bool
    ) -> None:
        self._space, self._data, self._networks, self._recalibrates = space, data, networks, recalibrates
        self.known: dict[bytes, list[float]] = {}
        """By genes: top-1 and then each class's recall, or NaN, which fails the trial, if a logit was not finite."""

    def top1(self, genes: Genes) -> NDArray[np.float64]:
        """Return each network's top-1, in which uneven classes count the same."""
        return self._rows(genes)[:, 0]

    def recalls(self, genes: Genes) -> NDArray[np.float64]:
        """Return [networks, classes], with NaN for a class that has no held-out image."""
        return self._rows(genes)[:, 1:]

    def _rows(self, genes: Genes) -> NDArray[np.float64]:
        data, (train, held_out) = self._data, self._data.search_split
        new = genes[[row.tobytes() not in self.known for row in genes]]
        sizes, calibration = list(map(self._space.input_size, new)), train if self._recalibrates else None
        rule = (lambda network, transform: require_recalls(network, data, transform)) if data.min_recall else None
        scores = score_at_own_sizes(self._networks(new), sizes, data, held_out, calibration, rule)
        for row, score in zip(new, scores, strict=True):
            by_label = recalls(held_out.labels, score.predicted)
            top1 = balanced_accuracy(held_out.labels, score.predicted) if data.has_uneven_classes else score.top1
            values = [top1, *(by_label.get(label, np.nan) for label in range(len(data.classes)))]
            self.known[row.tobytes()] = values if score.is_finite else [np.nan] * len(values)
        return np.array([self.known[row.tobytes()] for row in genes])
