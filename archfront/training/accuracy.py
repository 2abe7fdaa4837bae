"""Accuracy and batch-norm recalibration, for several networks on one pass over the images."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from archfront.common.errors import InputError
from archfront.common.messages import progress
from archfront.datasets.images import Data, Images
from archfront.network.reproducibility import backend_setting
from archfront.training.batches import Transform, batches, batches_in_order, scoring_transform
from archfront.training.distributed import device, rank, total, within_usable_cores, world_size

RECALIBRATION_IMAGES = 2000
BATCH_SIZE = 100
FEATURE_BATCH_SIZE = 32
TEMPERATURES = 2 ** np.linspace(-1.5, 2, 15)


class Accuracy(NamedTuple):
    """A network's top-1 and top-5 accuracy in percent, and its prediction for each image."""

    top1: float
    top5: float
    predicted: NDArray[np.int64]
    """The most probable class of each image."""
    probability: NDArray[np.float32]
    """The probability of that class."""
    largest_logit: NDArray[np.float32]
    losses: NDArray[np.float32]
    """[images, temperatures]: the cross-entropy at each of `TEMPERATURES`."""

    @property
    def images(self) -> int:
        return len(self.predicted)

    @property
    def is_finite(self) -> bool:
        """Whether all the logits were finite. If not, the accuracies are meaningless."""
        return bool(np.isfinite(self.probability).all())


@torch.no_grad()
def accuracies(networks: Sequence[nn.Module], images: Images, transform: Transform) -> list[Accuracy]:
    """Score networks on `images`. Each image is decoded once, and under `torchrun` is scored by one process."""
    rows = np.arange(rank(), len(images), world_size())
    answers, done = torch.zeros(len(networks), len(images), 4 + len(TEMPERATURES), device=device()), 0
    with _on_device(networks), progress("Scoring", len(rows)) as advance:
        for pixels, labels in batches_in_order(images.take(rows), transform, BATCH_SIZE):
            for index, network in enumerate(networks):
                answers[index, rows[done : done + len(labels)]] = summarise_logits(network(pixels), labels)
            done += len(labels)
            advance(len(labels))
    return [accuracy_from_summary(network_answers, images.labels) for network_answers in total(answers).cpu()]


@torch.no_grad()
def extract_features(network: nn.Module, images: Images, transform: Transform) -> torch.Tensor:
    """Return a network's output for each image, on the CPU."""
    parts = []
    with _on_device([network]), progress("Extracting features", len(images)) as advance:
        for pixels, _ in batches_in_order(images, transform, FEATURE_BATCH_SIZE):
            parts.append(network(pixels).cpu())
            advance(len(pixels))
    return torch.cat(parts)


def summarise_logits(logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
    """Reduce each image's logits to a row: the predicted class, whether the label is in the top 5, and the rest."""
    # int8 logits often tie. As with argmax, the earlier class then wins.
    ranked = logits.argsort(dim=1, descending=True, stable=True)[:, :5]
    columns = [
        ranked[:, 0],
        (ranked == labels[:, None]).any(dim=1),
        logits.softmax(dim=1).amax(dim=1),
        logits.amax(dim=1),
    ]
    losses = [nn.functional.cross_entropy(logits / each, labels, reduction="none") for each in TEMPERATURES.tolist()]
    return torch.stack([*columns, *losses], dim=1)


def accuracy_from_summary(answers: torch.Tensor, labels: NDArray[np.int64]) -> Accuracy:
    """Compute the accuracy from the result of `summarise_logits` for all the images."""
    predicted, in_top5, probability, largest_logit = answers.numpy().T[:4]
    top1, top5 = (100 * int(np.count_nonzero(hits)) / len(labels) for hits in (predicted == labels, in_top5))
    return Accuracy(top1, top5, predicted.astype(np.int64), probability, largest_logit, answers.numpy()[:, 4:])


@torch.no_grad()
def recalibrate(networks: Sequence[nn.Module], images: Images, transform: Transform, seed: int) -> None:
    """Replace batch norm's statistics with those of a sample of `images`, which must not be scored later."""
    sample = images.sample(RECALIBRATION_IMAGES, seed)
    if len(sample) < 2:
        raise InputError("batch norm cannot be recalibrated on fewer than two images")
    norms = {part: part.momentum for net in networks for part in net.modules() if isinstance(part, nn.BatchNorm2d)}
    # The batches are of equal size, since each has the same weight in the statistics.
    batch_rows = [rows.tolist() for rows in np.array_split(np.arange(len(sample)), -(-len(sample) // BATCH_SIZE))]
    with _on_device(networks), progress("Recalibrating batch norm", len(sample)) as advance:
        for norm in norms:
            norm.reset_running_stats()
            norm.train().momentum = None
        for pixels, _ in batches(sample, transform, batch_rows):
            for network in networks:
                network(pixels)
            advance(len(pixels))
    for norm, momentum in norms.items():
        norm.eval().momentum = momentum


def score_at_own_sizes(
    networks: Sequence[nn.Module],
    sizes: Sequence[int],
    data: Data,
    scored: Images,
    calibration: Images | None = None,
    adjust: Callable[[nn.Module, Transform], object] | None = None,
) -> list[Accuracy]:
    """Score networks of any input sizes, after recalibrating them on `calibration` and calling `adjust` on each."""
    results: dict[int, Accuracy] = {}
    for size in sorted(set(sizes)):
        rows = [row for row in range(len(sizes)) if sizes[row] == size]
        group, transform = [networks[row] for row in rows], scoring_transform(data.preprocessing(size))
        if calibration is not None:
            recalibrate(group, calibration, transform, data.seed)
        for network in group:
            if adjust:
                adjust(network, transform)
        results.update(zip(rows, accuracies(group, scored, transform), strict=True))
    return [results[row] for row in range(len(networks))]


@contextmanager
def _on_device(networks: Sequence[nn.Module]) -> Iterator[None]:
    try:
        for network in networks:
            network.to(device(), memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
        # By default a GPU rounds convolutions' inputs to TF32, and so would score another network than the one shipped.
        convolutions = torch.backends.cudnn.conv  # type: ignore[attr-defined]
        with within_usable_cores(), backend_setting(convolutions, "fp32_precision", "ieee"):
            yield
    finally:
        for network in networks:
            network.to("cpu", memory_format=torch.contiguous_format)  # type: ignore[call-overload]
