"""Plain fine-tuning of the model that a timed search adapted, given a multiple of the search's time.

python benchmarks/plain_fine_tuning.py RUN [--times 3] [--size 160] [--rate R]    # RUN is from time_budget.py --keep

Every layer learns by AdamW, in bfloat16 where the processor has it, on images that are decoded beforehand. Without
--rate, the learning rate is chosen on held-out training images. That, decoding and testing do not count as its time.
"""

import argparse
import math
import time
from pathlib import Path

import numpy as np
import timm
import torch
from common import check, finish
from timm.optim import create_optimizer_v2
from torch.nn import functional

from archfront.datasets.images import Images
from archfront.datasets.sources import load_data
from archfront.pruning.resources import training_dtype
from archfront.store.run import StoredRun

# On two cores, batches of 32 with channels last pass the most images a second.
BATCH_SIZE, WARMUP_SHARE, HELD_OUT = 32, 0.05, 3000
RATES, SWEEP_SECONDS = (5e-4, 1e-3, 2e-3), 150
# The best rate falls with about the cube root of the length, as Bjorck et al. (2024) found for language models.
LENGTH_EXPONENT = -1 / 3
MOST_SHIFT = 4

Decoded = tuple[torch.Tensor, torch.Tensor]


def decoded(images: Images) -> Decoded:
    """Return the pixels and the labels of images that all have one size, as CIFAR's do."""
    pixels = np.stack([np.asarray(images.open(row)) for row in range(len(images))])
    return torch.from_numpy(pixels).permute(0, 3, 1, 2), torch.from_numpy(images.labels)


def logits(model: torch.nn.Module, pixels: torch.Tensor, size: int) -> torch.Tensor:
    mean, std = (255 * torch.tensor(model.pretrained_cfg[name])[:, None, None] for name in ("mean", "std"))
    enlarged = functional.interpolate(pixels, size, mode="bicubic", antialias=True)
    with torch.autocast("cpu", enabled=training_dtype() == torch.bfloat16):
        return model(((enlarged - mean) / std).contiguous(memory_format=torch.channels_last)).float()


def augmented(pixels: torch.Tensor) -> torch.Tensor:
    """Shift and mirror each image at random, as is usual on CIFAR."""
    side, padded = pixels.shape[-1], functional.pad(pixels, [MOST_SHIFT] * 4, mode="reflect")
    corners = torch.randint(2 * MOST_SHIFT + 1, (len(pixels), 2)).tolist()
    crops = torch.stack([image[:, y : y + side, x : x + side] for image, (y, x) in zip(padded, corners, strict=True)])
    return torch.where(torch.rand(len(pixels), 1, 1, 1) < 0.5, crops, crops.flip(3))


def trained(name: str, images: Decoded, size: int, rate: float, seconds: float) -> torch.nn.Module:
    """Train for `seconds`, with a warm-up and then a cosine schedule."""
    torch.manual_seed(0)
    (pixels, labels), order, seen = images, [], 0
    model = timm.create_model(name, pretrained=True, num_classes=int(labels.max()) + 1)
    model.to(memory_format=torch.channels_last).train()
    optimizer, began = create_optimizer_v2(model, "adamw", rate, weight_decay=0.01, fused=True), time.monotonic()
    while (done := (time.monotonic() - began) / seconds) < 1:
        if len(order) < BATCH_SIZE:
            order += torch.randperm(len(labels)).tolist()
        rows, order, seen = order[:BATCH_SIZE], order[BATCH_SIZE:], seen + BATCH_SIZE
        for group in optimizer.param_groups:
            group["lr"] = rate * min(done / WARMUP_SHARE, (1 + math.cos(math.pi * done)) / 2)
        batch = augmented(pixels[rows])
        optimizer.zero_grad()
        functional.cross_entropy(logits(model, batch, size), labels[rows], label_smoothing=0.1).backward()
        optimizer.step()
    print(f"rate {rate:g}: {seen / len(labels):.2f} passes, {seen / seconds:.0f} images a second", flush=True)
    return model.eval()


@torch.no_grad()
def top1(model: torch.nn.Module, images: Decoded, size: int) -> float:
    predicted = torch.cat([logits(model, batch, size).argmax(dim=1) for batch in images[0].split(BATCH_SIZE)])
    return 100 * float((predicted == images[1]).float().mean())


def best_rate(name: str, images: Images, size: int, seconds: float) -> float:
    """Return the learning rate for a training of `seconds`, from short trials."""
    fitted, held_out = map(decoded, images.split(HELD_OUT / len(images), seed=0))
    swept = {rate: top1(trained(name, fitted, size, rate, SWEEP_SECONDS), held_out, size) for rate in RATES}
    print("Held-out top-1 by learning rate:", swept)
    return max(swept, key=swept.get) * (seconds / SWEEP_SECONDS) ** LENGTH_EXPONENT


def compare(run: StoredRun, times: float, size: int, rate: float | None) -> None:
    data, name = load_data(run.config.data, quiet=True), run.results.unpruned[0].model
    seconds = times * run.config.time
    rate = rate or best_rate(name, data.train, size, seconds)
    theirs = top1(trained(name, decoded(data.train), size, rate, seconds), decoded(data.test), size)
    ours = run.results.trained[run.results.winners[0]].top1
    check(f"Winner 1's top-1, beside that of plain fine-tuning for {times:g} times as long", ours, at_least=theirs)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--times", type=float, default=3)
    parser.add_argument("--size", type=int, default=160)
    parser.add_argument("--rate", type=float)
    arguments = parser.parse_args()
    compare(StoredRun(arguments.run), arguments.times, arguments.size, arguments.rate)
    finish()
