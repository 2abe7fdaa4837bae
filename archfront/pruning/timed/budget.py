"""Turn a run's time into amounts of work, and store each, so that resuming or repeating the run does the same."""

import time
from dataclasses import dataclass
from typing import NamedTuple

from archfront.common.amounts import duration_text
from archfront.datasets.images import Data
from archfront.problem.options import Round
from archfront.pruning.image_cache import CACHED_IMAGES
from archfront.store.run import StoredRun

WARMUP = 20
"""The updates in which the learning rate rises. They do not depend on how many follow, and so can be timed."""


@dataclass(frozen=True)
class Clock:
    """The time of a run that is being written, and the amounts of work in its settings."""

    run: StoredRun
    began: float

    def left(self, number: int) -> float:
        """Return the seconds until a round should end."""
        return self.run.config.work[number].time - (time.monotonic() - self.began)

    def left_in_words(self) -> str:
        """Return a phrase such as `12m left`."""
        return f"{duration_text(self.left(-1))} left"

    def store(self, number: int, changed: Round) -> None:
        """Store a round, which may be a new one."""
        work = self.run.config.work
        self.run.options = self.run.config.changed(work=(*work[:number], changed, *work[number + 1 :]))
        self.record()

    def record(self) -> None:
        """Store the time that the run has had, so that one which is killed does not get it again."""
        self.run.results.seconds = time.monotonic() - self.began
        self.run.reopen()


class Allowance(NamedTuple):
    """How long one network is trained in one round: as is stored, or else until a share of the time has passed."""

    stored: int | None
    clock: Clock | None = None
    """None outside the search, where the updates must be `stored`."""
    number: int = 0
    arch: str = ""
    ends_at: float = 0
    """The seconds that should be left of the round when the training ends."""

    def updates(self, seconds_each: float | None = None) -> int | None:
        """Return the number of updates; None if that needs `seconds_each`, which the warm-up measures."""
        if self.stored is not None or not self.clock:
            return self.stored
        seconds = self.clock.left(self.number) - self.ends_at
        if seconds_each is None and seconds > 0:
            return None
        updates = WARMUP + max(WARMUP, int(seconds / seconds_each)) if seconds_each else 0
        own = self.clock.run.config.work[self.number]
        self.clock.store(self.number, own.model_copy(update={"updates": own.updates | {self.arch: updates}}))
        return updates


def share_of_time(clock: Clock, number: int, arch: str, share: float, reserve: float = 0) -> Allowance:
    """Allow a network `share` of what is left of a round, less the seconds in `reserve`."""
    left = clock.left(number)
    stored = clock.run.config.work[number].updates.get(arch)
    return Allowance(stored, clock, number, arch, left - share * (left - reserve))


def overhead_seconds(data: Data, seconds_per_image: float, evaluations: int) -> float:
    """Estimate a run's time outside training, from how long its unpruned model takes to score an image.

    The factors are fitted to default searches, in which eight winners together cost four times that model.
    """
    scored = min(len(data.train), 2 * CACHED_IMAGES)
    searching = (15 + evaluations) * (0.6 + 0.4 * scored * seconds_per_image)
    return searching + 20 + 4 * seconds_per_image * (len(data.test) + 1000 + 3 * scored)
