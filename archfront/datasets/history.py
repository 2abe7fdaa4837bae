"""Track which images a network has seen, by content, so that they never test it under any name."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from archfront.common.errors import InputError
from archfront.datasets.images import Data, Images


class History(NamedTuple):
    """The hashes of the images that a run has used, joined by spaces as runs and cards store them."""

    seen: str = ""
    """The images that networks were trained or selected on."""
    tested: str = ""
    """The test images, in their order."""

    def after(self, data: Data) -> "History":
        """Return the history once a network has been trained on `data`."""
        return self.adding(data.seen, data.test.contents)

    def adding(self, seen: Iterable[str], tested: Iterable[str] = ()) -> "History":
        """Return the history with these hashes too."""
        parts = zip(self, (seen, tested), strict=True)
        return History(*(" ".join(dict.fromkeys([*known.split(), *new])) for known, new in parts))

    def applied_to(self, data: Data) -> Data:
        """Return `data` with each image in the split that it was in before, and with no seen image in the test set."""
        if images := data.unsplit:
            apart = data.training or data.validation
            drawn = set(apart.sources) if apart else set()
            # A copy of an image that is on the training side already is dropped, and not moved there.
            moved, tested = set(self.seen.split()) - set(data.seen), set(self.tested.split()) - set(self.seen.split())
            is_drawn = np.array([file in drawn for file in images.sources])
            is_moved, was_tested = (np.array([each in side for each in images.contents]) for side in (moved, tested))
            is_held_out = is_moved | (is_drawn & ~was_tested)
            if is_held_out.sum() < is_drawn.sum() / 2:
                # Most of these were test images before, and keeping them so would leave too few to fit to.
                is_held_out |= is_drawn
            rest, test = (images.take(np.flatnonzero(side)) for side in (is_held_out, ~is_held_out))
            training, validation = (rest or None, None) if data.training else (None, rest or None)
            data = replace(data, training=training, validation=validation, test=test)
        return replace(data, test=self._unseen(data.test, {*self.seen.split(), *data.seen}, data.name))

    def _unseen(self, test: Images, seen: set[str], name: str) -> Images:
        """Return the unseen test images, in the order of earlier tests so that two networks' predictions pair up."""
        places, digests = {digest: place for place, digest in enumerate(self.tested.split())}, test.contents
        rows = [row for row, digest in enumerate(digests) if digest not in seen]
        if not rows:
            raise InputError(
                f"every test image of {name} is one that the network learns from or is chosen on, or a copy of one"
            )
        return test.take(np.array(sorted(rows, key=lambda row: places.get(digests[row], len(places)))))


NO_HISTORY = History()
