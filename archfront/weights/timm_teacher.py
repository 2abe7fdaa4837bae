"""Prepare a timm model as the teacher for `train --teacher`."""

import timm
from torch import Tensor, nn

from archfront.common.errors import InputError, excerpt
from archfront.common.messages import log
from archfront.datasets.images import Data
from archfront.training.accuracy import extract_features
from archfront.training.batches import scoring_transform
from archfront.training.decision import fit_decision
from archfront.training.distillation import Teacher
from archfront.training.distributed import rank
from archfront.training.ridge import Labelled, fit_head, labelled, leave_one_out_scores
from archfront.weights.timm_models import PREFIX, create_timm

MAX_IMAGES = 20_000
LEAVE_ONE_OUT_IMAGES = 2000


def load_teacher(name: str, data: Data) -> Teacher:
    """Load the teacher `timm:NAME` with a classifier for the data's classes.

    On ImageNet it keeps its own. Otherwise it gets a ridge head, fitted to its features of the training images.
    """
    if not name.startswith(PREFIX):
        raise InputError(f"--teacher is {excerpt(name)}, not timm:NAME, such as timm:mobilenetv3_large_100")
    images = data.train.sample(MAX_IMAGES, data.seed)
    model = create_timm(name.removeprefix(PREFIX), pretrained=True)
    config = timm.data.resolve_model_data_config(model)
    from_timm = {field: config[field] for field in ("mean", "std", "interpolation")}
    preprocessing = data.preprocessing(config["input_size"][-1]).model_copy(update=from_timm)
    if data.is_imagenet and model.num_classes == len(data.classes):
        return Teacher(name, model, preprocessing)
    model.reset_classifier(0)  # type: ignore[operator]
    features = extract_features(model, images, scoring_transform(preprocessing))
    head, top1 = _ridge_classifier(features, labelled(images, len(data.classes), features.device))
    if rank() == 0:
        log.info("The teacher %s is right on %.1f%% of the training images, each left out of its fit.", name, top1)
    return Teacher(name, nn.Sequential(model, head).eval(), preprocessing)


def _ridge_classifier(features: Tensor, images: Labelled) -> tuple[nn.Module, float]:
    """Return a linear classifier with calibrated logits, and its leave-one-out top-1 in percent."""
    scored = images.take(slice(LEAVE_ONE_OUT_IMAGES))
    scores = leave_one_out_scores(features[:LEAVE_ONE_OUT_IMAGES], scored)
    decision = fit_decision(scores, scored, {})
    weight, bias = fit_head(features, images).scaled(decision.scale, decision.bias).as_linear()
    head = nn.utils.skip_init(nn.Linear, features.shape[1], len(bias))
    head.load_state_dict({"weight": weight, "bias": bias})
    return head, 100 * float((decision(scores).argmax(dim=1) == scored.labels).float().mean())
