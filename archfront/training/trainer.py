"""The training loop: on a CPU or a GPU, in one process or under `torchrun`."""

import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from timm.optim import create_optimizer_v2
from timm.scheduler import CosineLRScheduler, StepLRScheduler
from torch import nn
from torch.nn.functional import cross_entropy

from archfront.common.errors import DivergedError, InputError
from archfront.common.messages import log, progress
from archfront.datasets.balance import class_weights
from archfront.datasets.images import Data, Images
from archfront.network.reproducibility import preserving_random_state
from archfront.training.batches import (
    PairedTransform,
    Transform,
    allowed_changes,
    batches,
    paired_transform,
    training_transform,
)
from archfront.training.checkpoints import load_checkpoint, save_checkpoint
from archfront.training.distillation import Teacher, distillation_loss
from archfront.training.distributed import device, rank, uses_mixed_precision, within_usable_cores, world_size
from archfront.training.divergence import LossMonitor
from archfront.training.recipes import Recipe

WARMUP_SHARE = 0.05


@dataclass(frozen=True)
class Training:
    """The settings of one training on `images` at the resolution `size`. `run` carries it out."""

    data: Data
    images: Images
    size: int
    recipe: Recipe
    seed: int = 0
    checkpoint: Path | None = None
    """The file that is written after each epoch, and resumed from if it exists."""
    label: str = "Training"
    teacher: Teacher | None = None

    @cached_property
    def class_weights(self) -> NDArray[np.float32] | None:
        """The weight of each class in the loss, if they differ."""
        return loss_weights(self.data, self.images)

    @property
    def batch_size(self) -> int:
        """The recipe's batch size, or the number of images if there are fewer."""
        return min(self.recipe.batch_size, len(self.images))

    @property
    def steps(self) -> int:
        """The number of steps in one epoch."""
        return len(self.images) // self.batch_size

    def run(self, model: nn.Module, before_step: Callable[[np.random.Generator], None] | None = None) -> None:
        """Train `model` in place. Its output is logits, or a pair of logits and an auxiliary head's logits."""
        if self.batch_size < 2 * world_size():
            raise InputError(f"a batch of {self.batch_size} is too small for {world_size()} process(es)")
        recipe, target = self.recipe, device()
        model.to(target, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        optimizer = self._optimizer(model)
        schedule = self._schedule(optimizer)
        scaler = torch.GradScaler(target.type, enabled=uses_mixed_precision())
        parts = {"model": model, "optimizer": optimizer, "scaler": scaler}
        done = self._resume(parts)
        wrapped = nn.parallel.DistributedDataParallel(model, find_unused_parameters=True) if world_size() > 1 else model
        transform, total_steps = self._transform(), recipe.epochs * self.steps
        monitor = LossMonitor(model, total_steps)
        if self.teacher:
            self.teacher.network.to(target, memory_format=torch.channels_last).eval()  # type: ignore[call-overload]

        with (
            preserving_random_state(),
            within_usable_cores(),
            progress(self.label, total_steps, done * self.steps) as advance,
        ):
            for epoch in range(done, recipe.epochs):
                rng = self._seed_epoch(epoch)
                order = rng.permutation(len(self.images))[: self.steps * self.batch_size].reshape(self.steps, -1)
                plan = order[:, rank() :: world_size()].tolist()
                for step, (pixels, labels) in enumerate(batches(self.images, transform, plan)):
                    schedule.step_update(epoch * self.steps + step)
                    if before_step:
                        before_step(rng)
                    with torch.autocast(target.type, torch.float16, enabled=scaler.is_enabled()):
                        loss = self._loss(wrapped, pixels, labels)
                    optimizer.zero_grad()
                    scaler.scale(loss).backward()
                    if recipe.clip_norm:
                        scaler.unscale_(optimizer)
                        nn.utils.clip_grad_norm_(model.parameters(), recipe.clip_norm)
                    scaler.step(optimizer)
                    scaler.update()
                    monitor.record(loss.item())
                    advance(1)
                self._end_epoch(epoch + 1, monitor, parts)
        model.to("cpu", memory_format=torch.contiguous_format).eval()  # type: ignore[call-overload]

    def _transform(self) -> Transform | PairedTransform:
        preprocessing = self.data.preprocessing(self.size)
        if self.teacher:
            return paired_transform(preprocessing, self.teacher.preprocessing, self.recipe, self.data)
        return training_transform(preprocessing, self.recipe, allowed_changes(self.data, self.recipe))

    def _loss(self, model: nn.Module, pixels: torch.Tensor | list[torch.Tensor], labels: torch.Tensor) -> torch.Tensor:
        output = model(pixels[0] if self.teacher else pixels)
        heads = output if isinstance(output, tuple) else (output,)
        weights = None if self.class_weights is None else torch.from_numpy(self.class_weights).to(labels.device)
        smoothing = self.recipe.label_smoothing
        main, *auxiliary = (cross_entropy(head, labels, weights, label_smoothing=smoothing) for head in heads)
        if self.teacher:
            with torch.no_grad():
                teacher_logits = self.teacher.network(pixels[1])
            main = distillation_loss(main, heads[0], teacher_logits)
        return main + self.recipe.auxiliary_weight * sum(auxiliary)

    def _optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        return create_optimizer_v2(
            model,
            self.recipe.optimizer,
            lr=self.recipe.learning_rate,
            weight_decay=self.recipe.weight_decay,
            momentum=self.recipe.momentum,
            filter_bias_and_bn=not self.recipe.decays_norms,
            # Fused SGD leaves its momentum uninitialised when the scaler skips the first step.
            fused=self.recipe.optimizer == "adamw",
        )

    def _schedule(self, optimizer: torch.optim.Optimizer) -> CosineLRScheduler | StepLRScheduler:
        if self.recipe.epoch_decay:
            return StepLRScheduler(optimizer, self.steps, self.recipe.epoch_decay, t_in_epochs=False)
        steps = max(1, self.recipe.epochs * self.steps)
        warmup = round(WARMUP_SHARE * steps)
        return CosineLRScheduler(optimizer, steps, warmup_t=warmup, t_in_epochs=False)

    def _seed_epoch(self, epoch: int) -> np.random.Generator:
        """Seed the random generators for an epoch, so that a resumed training equals an uninterrupted one."""
        seed = int(np.random.default_rng([self.seed, epoch, rank(), 1]).integers(2**31))
        torch.manual_seed(seed)
        random.seed(seed)
        return np.random.default_rng([self.seed, epoch])

    def _resume(self, parts: dict) -> int:
        """Load the checkpoint, if there is one, and return the number of epochs that are done."""
        if not (self.checkpoint and self.checkpoint.exists()):
            return 0
        state = load_checkpoint(self.checkpoint)
        for name, part in parts.items():
            # A run that moves from a CPU to a GPU has no scaler to restore.
            if state[name]:
                part.load_state_dict(state[name])
        if rank() == 0:
            log.info("%s: resuming after epoch %d", self.label, state["epoch"])
        return state["epoch"]

    def _end_epoch(self, done: int, monitor: LossMonitor, parts: dict) -> None:
        loss = monitor.end_epoch()
        if monitor.has_diverged():
            raise DivergedError(f"{self.label} diverged in epoch {done}; lower the learning rate")
        if rank() == 0:
            if self.checkpoint:
                save_checkpoint(
                    self.checkpoint, {"epoch": done} | {name: part.state_dict() for name, part in parts.items()}
                )
            log.info("%s: epoch %d of %d, loss %.3f", self.label, done, self.recipe.epochs, loss)


def loss_weights(data: Data, images: Images) -> NDArray[np.float32] | None:
    """Return the weight of each class in the loss; None if they count the same."""
    return class_weights(images.labels, len(data.classes)) if data.has_uneven_classes else None
