"""The three scores of AZ-NAS (Lee and Ham, 2024) that need a network. They read the outputs of its cells or blocks."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from archfront.network.module import Network
from archfront.objectives.proxies.scores import Scores, weighted_layers

UNDEFINED_SCORE = -1e9
"""The value of an undefined score, so that the network ranks last and its trial does not fail."""


def az_scores(network: Network, images: Tensor, labels: Tensor) -> Scores:
    """Return expressivity, progressivity and trainability, with Kaiming weights and noise in the shape of `images`."""
    for layer in weighted_layers(network):
        nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
        if layer.bias is not None:
            nn.init.zeros_(layer.bias)
    features = block_outputs(network, torch.randn(images.shape).to(images.device))
    entropies = np.array([spectral_entropy(feature.detach()) for feature in features])
    scores = {
        "az_expressivity": entropies.sum(),
        "az_progressivity": np.diff(entropies).min() if len(features) > 1 else np.nan,
        "az_trainability": np.mean([trainability(*pair) for pair in pairwise(features)] or np.nan),
    }
    return {name: float(value) if np.isfinite(value) else UNDEFINED_SCORE for name, value in scores.items()}


def block_outputs(network: Network, images: Tensor) -> list[Tensor]:
    """Return the output of the stem and of each cell: wherever all paths meet, or a cell concatenates its nodes."""
    ends, furthest_read = set(), network.last_reader[0]
    for number, kind, _ in network.plan:
        if furthest_read <= number or kind == "concat":
            ends.add(number)
        furthest_read = max(furthest_read, network.last_reader.get(number, 0))
    found: dict[int, Tensor] = {}

    def keep(_block: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        # An identity, or a block that is left out, passes on the same tensor, which counts once.
        if len(_by_position(inputs[0])) > len(images):
            found.setdefault(id(inputs[0]), inputs[0])

    for number, kind, inputs in network.plan:
        if kind == "block" and inputs[0] in ends:
            network.blocks[str(number)].register_forward_pre_hook(keep)
    network(images.requires_grad_())
    return list(found.values())


def spectral_entropy(feature: Tensor) -> float:
    """Return the entropy of the channels' principal components' shares of variance, or NaN if nothing varies."""
    variances = torch.linalg.eigvalsh(torch.atleast_2d(_by_position(feature).T.cov()).double()).clamp(min=0)
    return float(torch.special.entr(variances / variances.sum()).sum())


def trainability(before: Tensor, after: Tensor) -> float:
    """Return 2 − σ − 1/σ, where σ is the spectral norm of a block's channel Jacobian, estimated with random signs."""
    signs = torch.randint(2, after.shape).to(after) * 2 - 1
    (gradient,) = torch.autograd.grad(after, before, signs, retain_graph=True, materialize_grads=True)
    if gradient.equal(signs):
        # As in the authors' program: a block that only passes its input on has nothing to train.
        return np.nan
    if before.ndim == after.ndim == 4 and before.shape[2:] != after.shape[2:]:
        gradient = _space_to_depth(gradient, *after.shape[2:])
    at_input, at_output = _by_position(gradient), _by_position(signs)
    if len(at_input) != len(at_output):
        return 0  # No position of its input matches one of its output.
    norm = float(torch.linalg.matrix_norm(at_input.T @ at_output / len(at_output), ord=2))
    return 2 - norm - 1 / norm if norm else np.nan


def _by_position(feature: Tensor) -> Tensor:
    """Reshape a feature map or a sequence to [pixels or tokens of all images, channels]."""
    return (feature.movedim(1, -1) if feature.ndim == 4 else feature).flatten(0, -2)


def _space_to_depth(gradient: Tensor, height: int, width: int) -> Tensor:
    """Move the input pixels under each pixel of a strided block's output into channels."""
    stride = max(-(-gradient.shape[2] // height), -(-gradient.shape[3] // width))
    padding = 0, stride * width - gradient.shape[3], 0, stride * height - gradient.shape[2]
    return nn.functional.pixel_unshuffle(nn.functional.pad(gradient, padding), stride)
