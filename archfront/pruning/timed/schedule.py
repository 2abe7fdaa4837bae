"""Run a trainer for its allowance of updates, with a rising and then falling learning rate, and with checkpoints."""

import time
from collections.abc import Callable
from pathlib import Path

from archfront.common.messages import progress
from archfront.pruning.timed.budget import WARMUP, Allowance
from archfront.pruning.timed.trainer import Trainer
from archfront.training.checkpoints import load_checkpoint, save_checkpoint

CHECKPOINT_SECONDS = 20
UNTIMED = 4
"""The first updates are slow, since memory is still being allocated."""


def run_schedule(
    trainer: Trainer, update: Callable[[int, float], None], allowance: Allowance, checkpoint: Path, label: str
) -> int:
    """Call `update` with each number and its share of the peak learning rate, and return how many there were."""
    total, done = allowance.updates(), 0
    if checkpoint.exists() and total is not None:
        state = load_checkpoint(checkpoint)
        trainer.restore(state)
        done = state["done"]
    if total == 0:
        return 0
    moments = []
    for number in range(done, WARMUP):
        update(number, (number + 0.5) / WARMUP)
        moments.append(time.monotonic())
    total = total or allowance.updates((moments[-1] - moments[UNTIMED]) / (WARMUP - 1 - UNTIMED))
    assert total
    done, saved_at = max(done, WARMUP), time.monotonic()
    with progress(label, total, done) as advance:
        for number in range(done, total):
            update(number, (total - number - 0.5) / (total - WARMUP))
            advance(1)
            if time.monotonic() > saved_at + CHECKPOINT_SECONDS:
                save_checkpoint(checkpoint, trainer.state() | {"done": number + 1})
                saved_at = time.monotonic()
                if allowance.clock:
                    allowance.clock.record()
    return total
