"""Adjust the last linear layer of a trained network: to favour classes that must be found, and to tell strangers."""

from contextlib import nullcontext

import torch
from torch import Tensor, nn

from archfront.common.errors import InputError
from archfront.datasets.images import Data, Images
from archfront.datasets.strangers import stranger_images
from archfront.training.accuracy import extract_features
from archfront.training.batches import Transform
from archfront.training.decision import LOGITS_PER_SCORE, fit_decision
from archfront.training.familiarity import MAX_OWN_IMAGES, fit_familiarity
from archfront.training.ridge import labelled
from archfront.training.trainer import loss_weights


@torch.no_grad()
def require_recalls(network: nn.Module, data: Data, transform: Transform) -> Tensor:
    """Fold the decision rule for `data.min_recall` into a network, and return how far it then favours each class.

    The rule is set on the search's held-out images, on which the network must not have been trained.
    """
    train, images = data.search_split
    linear, _, logits = _last_layer(network, images, transform)
    if not linear:
        raise InputError("a recall can be required only of a network that ends in a linear layer with a bias")
    weights = loss_weights(data, train)
    held_out = labelled(images, len(data.classes), logits.device)
    held_out = held_out._replace(
        class_weights=torch.ones(len(data.classes)) if weights is None else torch.tensor(weights)
    )
    decision = fit_decision(logits / LOGITS_PER_SCORE, held_out, data.min_recall)
    linear.weight *= decision.scale / LOGITS_PER_SCORE
    linear.bias.copy_(decision(linear.bias / LOGITS_PER_SCORE))
    return decision.offsets


@torch.no_grad()
def expose_to_strangers(network: nn.Module, data: Data, transform: Transform) -> None:
    """Add the familiarity score to every logit of a network, in place of whatever its logits had in common."""
    images = data.train.sample(MAX_OWN_IMAGES, data.seed)
    linear, features, logits = _last_layer(network, images, transform)
    if linear and logits.isfinite().all():
        strangers = _last_layer(network, stranger_images(), transform)[1]
        score = fit_familiarity(features, torch.from_numpy(images.objects), strangers, logits)
        linear.weight += score.weight - linear.weight.mean(dim=0)
        linear.bias.add_(score.bias - linear.bias.mean())


def _last_layer(network: nn.Module, images: Images, transform: Transform) -> tuple[nn.Linear | None, Tensor, Tensor]:
    """Return the linear layer that gives the logits, if one does, with its inputs and the logits for `images`."""
    linears, inputs, outputs = [part for part in network.modules() if isinstance(part, nn.Linear)], [], []

    def record(_: nn.Module, given: tuple[Tensor], output: Tensor) -> None:
        inputs.append(given[0].cpu())
        outputs.append(output.to("cpu", copy=True))

    with linears[-1].register_forward_hook(record) if linears else nullcontext():
        logits = extract_features(network, images, transform)
    if outputs and linears[-1].bias is not None and torch.equal(torch.cat(outputs).nan_to_num(), logits.nan_to_num()):
        return linears[-1], torch.cat(inputs), logits
    return None, logits, logits
