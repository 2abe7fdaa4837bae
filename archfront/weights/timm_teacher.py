"""Prepare a timm model as a teacher, for `--teacher`."""

from typing import Any

import timm
import torch
from timm.models import VisionTransformer
from torch import Tensor, nn

from archfront.common.errors import InputError, excerpt
from archfront.common.messages import log
from archfront.datasets.images import Data
from archfront.datasets.preprocessing import Preprocessing
from archfront.training.accuracy import extract_features
from archfront.training.batches import scoring_transform
from archfront.training.decision import fit_decision
from archfront.training.distillation import Teacher
from archfront.training.distributed import rank
from archfront.training.ridge import Labelled, fit_head, labelled, leave_one_out_scores
from archfront.weights.timm_models import PREFIX, create_timm, require_timm_model

MAX_IMAGES = 20_000
LEAVE_ONE_OUT_IMAGES = 2000
LARGE_INPUT, PATCHES = 448, 12
"""A vision transformer with a larger input, as DINOv2 has, reads this many patches a side, in a tenth of the time."""


def load_teacher(name: str, data: Data) -> Teacher:
    """Load the teacher `timm:NAME` with a classifier for the data's classes.

    On ImageNet it keeps its own. Otherwise it gets a ridge head, fitted to its features of the training images.
    """
    images, model = data.train.sample(MAX_IMAGES, data.seed), pretrained_model(name)
    if data.is_imagenet and model.num_classes == len(data.classes):
        return Teacher(name, model, _preprocessing(model, data, model.pretrained_cfg["input_size"][-1]))
    model, preprocessing = feature_network(model, data)
    features = extract_features(model, images, scoring_transform(preprocessing))
    head, top1 = _ridge_classifier(features, labelled(images, len(data.classes), features.device))
    if rank() == 0:
        log.info("The teacher %s is right on %.1f%% of the training images, each left out of its fit.", name, top1)
    return Teacher(name, nn.Sequential(model, head).eval(), preprocessing)


def require_teacher(name: str) -> None:
    """Raise InputError unless `name` is `timm:` and one of timm's models."""
    if not name.startswith(PREFIX):
        raise InputError(f"--teacher is {excerpt(name)}, not timm:NAME, such as timm:mobilenetv3_large_100")
    require_timm_model(name.removeprefix(PREFIX))


def pretrained_model(name: str) -> Any:
    """Load the model that `--teacher` names."""
    require_teacher(name)
    return create_timm(name.removeprefix(PREFIX), pretrained=True)


def feature_network(model: Any, data: Data) -> tuple[nn.Module, Preprocessing]:
    """Return a network that gives a model's features for a ridge head, and its preprocessing."""
    size = model.pretrained_cfg["input_size"][-1]
    if isinstance(model, VisionTransformer) and size > LARGE_INPUT:
        size = PATCHES * model.patch_embed.patch_size[0]
        model.set_input_size((size, size))
        return _TokenFeatures(model).eval(), _preprocessing(model, data, size)
    model.reset_classifier(0)
    return model, _preprocessing(model, data, size)


class _TokenFeatures(nn.Module):
    """A vision transformer's own pooled token, beside the mean of its patch tokens."""

    def __init__(self, model: VisionTransformer) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> Tensor:
        tokens = self.model.forward_features(images)
        return torch.cat([self.model.pool(tokens), tokens[:, self.model.num_prefix_tokens :].mean(dim=1)], dim=1)


def _preprocessing(model: Any, data: Data, size: int) -> Preprocessing:
    config = timm.data.resolve_model_data_config(model)
    from_timm = {field: config[field] for field in ("mean", "std", "interpolation")}
    return data.preprocessing(size).model_copy(update=from_timm)


def _ridge_classifier(features: Tensor, images: Labelled) -> tuple[nn.Module, float]:
    """Return a linear classifier with calibrated logits, and its leave-one-out top-1 in percent."""
    scored = images.take(slice(LEAVE_ONE_OUT_IMAGES))
    scores = leave_one_out_scores(features[:LEAVE_ONE_OUT_IMAGES], scored)
    decision = fit_decision(scores, scored, {})
    weight, bias = fit_head(features, images).scaled(decision.scale, decision.bias).as_linear()
    head = nn.utils.skip_init(nn.Linear, features.shape[1], len(bias))
    head.load_state_dict({"weight": weight, "bias": bias})
    return head, 100 * float((decision(scores).argmax(dim=1) == scored.labels).float().mean())
