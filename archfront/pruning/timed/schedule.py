"""Run a trainer for its allowance of updates: a rising and then falling learning rate, growing images, checkpoints."""

import time
from collections.abc import Callable, Sequence
from math import prod, sqrt
from pathlib import Path

from archfront.common.messages import progress
from archfront.datasets.preprocessing import Preprocessing
from archfront.pruning.timed.budget import WARMUP, Allowance
from archfront.pruning.timed.examples import BATCH_SIZE, Phase
from archfront.pruning.timed.trainer import Trainer
from archfront.training.checkpoints import load_checkpoint, save_checkpoint

CHECKPOINT_SECONDS = 20
UNTIMED = 4
"""The first updates are slow, since memory is still being allocated."""
SMALLER_SHARE = 0.75
"""With progressive resizing, this share of the updates, the first, has the smaller images."""
PLAIN_SHARE, PLAIN_PASSES = 0.15, 1.5
"""Random crops and stochastic depth stop a network from memorising its images, but it will be used whole, on whole
images. So the last updates, this share or these passes, whichever is more, go without them."""
FULL_RATE_UPDATES = 600
"""A longer training's peak learning rate falls with the root of its length, or it would forget its pretraining."""


def run_schedule(
    trainer: Trainer,
    update: Callable[[int, float, Phase], None],
    preprocessings: Sequence[Preprocessing],
    allowance: Allowance,
    checkpoint: Path,
    label: str,
) -> int:
    """Call `update` with each number, its share of the peak learning rate and its phase.

    The updates begin with the first of `preprocessings` and end with the last. Returns how many there were.
    """
    smaller, full = preprocessings[0], preprocessings[-1]
    total, done = allowance.updates(), 0
    if checkpoint.exists() and total is not None:
        state = load_checkpoint(checkpoint)
        trainer.restore(state)
        done = state["done"]
    if total == 0:
        return 0
    moments = []
    for number in range(done, WARMUP):
        update(number, (number + 0.5) / WARMUP, Phase(smaller))
        moments.append(time.monotonic())
    slowdown = SMALLER_SHARE + (1 - SMALLER_SHARE) * prod(full.shape) / prod(smaller.shape)
    total = total or allowance.updates(slowdown * (moments[-1] - moments[UNTIMED]) / (WARMUP - 1 - UNTIMED))
    assert total
    regularised = total - max(PLAIN_SHARE * total, PLAIN_PASSES * len(trainer.examples) / BATCH_SIZE)
    peak = min(1, sqrt(FULL_RATE_UPDATES / total))
    done, saved_at = max(done, WARMUP), time.monotonic()
    with progress(label, total, done) as advance:
        for number in range(done, total):
            rate = peak * (total - number - 0.5) / (total - WARMUP)
            update(number, rate, Phase(smaller if number < SMALLER_SHARE * total else full, number < regularised))
            advance(1)
            if time.monotonic() > saved_at + CHECKPOINT_SECONDS:
                save_checkpoint(checkpoint, trainer.state() | {"done": number + 1})
                saved_at = time.monotonic()
                if allowance.clock:
                    allowance.clock.record()
    return total
