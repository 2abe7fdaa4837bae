"""Estimate how long scoring or training a network will take, from a trial on a few images."""

import time
from collections.abc import Callable

import torch

from archfront.datasets.images import Images
from archfront.network.module import Network
from archfront.training.distributed import device, within_usable_cores

TRIAL_IMAGES = {"cpu": 8, "cuda": 64}
# A training step takes about this many times as long as a forward pass.
TRAINING_FACTOR = 4


def estimate_seconds(network: Network, images: Images, scored: int, trained: int) -> float:
    """Estimate the seconds in which a network scores `scored` images and trains on `trained` ones."""
    count = TRIAL_IMAGES.get(device().type, TRIAL_IMAGES["cpu"])
    batch = torch.zeros(count, *network.input_shape, device=device()).contiguous(memory_format=torch.channels_last)
    network.to(device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    with torch.no_grad(), within_usable_cores():
        forward = _best_of_two(lambda: network(batch).cpu()) / count
    decoding = _best_of_two(lambda: [images.open(row % len(images)).resize((256, 256)) for row in range(4)]) / 4
    if device().type != "cpu":
        # Other processes decode the images while the GPU computes.
        decoding = 0
    return (scored + trained) * decoding + (scored + TRAINING_FACTOR * trained) * forward


def format_duration(seconds: float) -> str:
    """Return a rounded duration for a message, such as "about 3 hours"."""
    for unit, length in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 1.5 * length:
            return f"about {seconds / length:.0f} {unit}"
    return "about a minute" if seconds > 30 else "less than a minute"


def _best_of_two(work: Callable[[], object]) -> float:
    times = []
    for _ in range(2):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)
