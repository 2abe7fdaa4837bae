"""Distinguish an occasional overflow, which mixed precision skips, from a training that has diverged."""

import math

import torch
from torch import nn

from archfront.training.distributed import device, total

PATIENCE = 10


class LossMonitor:
    """Tracks a training's losses, and restores batch norm's statistics after a step that overflowed."""

    def __init__(self, model: nn.Module, total_steps: int) -> None:
        self._model, self._patience = model, min(PATIENCE, total_steps)
        self._statistics = [buffer for buffer in model.buffers() if buffer.is_floating_point()]
        self._last_good = self._snapshot()
        self._losses: list[float] = []
        self._overflows_in_a_row = 0

    def record(self, loss: float) -> None:
        """Record the loss of a step, and deal with one that is not finite."""
        if math.isfinite(loss):
            self._losses.append(loss)
            self._last_good, self._overflows_in_a_row = self._snapshot(), 0
            return
        self._overflows_in_a_row += 1
        # The scaler keeps the overflow out of the weights, but batch norm has already averaged it in.
        saved = self._last_good.split([buffer.numel() for buffer in self._statistics] or [0])
        for buffer, values in zip(self._statistics, saved, strict=False):
            buffer.copy_(values.view_as(buffer))

    def end_epoch(self) -> float:
        """Return the mean of the epoch's finite losses, and start a new epoch."""
        losses, self._losses = self._losses, []
        return sum(losses) / len(losses) if losses else math.nan

    def has_diverged(self) -> bool:
        """Return whether any process has diverged. All get the same answer, so none waits for one that stopped."""
        is_finite = all(parameter.isfinite().all() for parameter in self._model.parameters())
        has_diverged = not is_finite or self._overflows_in_a_row >= self._patience
        return bool(total(torch.tensor(float(has_diverged), device=device())))

    def _snapshot(self) -> torch.Tensor:
        return torch.cat([buffer.flatten() for buffer in self._statistics] or [torch.empty(0)])
