"""A timm model as a teacher of the user's classes."""

import timm
import torch
from torch import Tensor, nn

from archfront.common.errors import InputError, excerpt
from archfront.common.messages import log
from archfront.datasets.images import Data
from archfront.training.accuracy import outputs
from archfront.training.batches import scoring_transform
from archfront.training.distillation import Teacher
from archfront.training.ranks import rank
from archfront.training.ridge import fit_head, fit_logit_scale, leave_one_out_scores
from archfront.weights.timm_models import PREFIX, create_timm

MAX_IMAGES = 20_000
LEFT_OUT_IMAGES = 2000


def load_teacher(name: str, data: Data) -> Teacher:
    """On ImageNet a model keeps its classifier. Otherwise it gets one fitted to its features of training images."""
    if not name.startswith(PREFIX):
        raise InputError(f"--teacher is {excerpt(name)}, not timm:NAME, such as timm:mobilenetv3_large_100")
    images = data.train.sample(MAX_IMAGES, data.seed)
    model = create_timm(name.removeprefix(PREFIX), pretrained=True)
    config = timm.data.resolve_model_data_config(model)
    own = {field: config[field] for field in ("mean", "std", "interpolation")}
    steps = data.preprocessing(config["input_size"][-1]).model_copy(update=own)
    if data.is_imagenet and model.num_classes == len(data.classes):
        return Teacher(name, model, steps)
    model.reset_classifier(0)  # type: ignore[operator]
    features = outputs(model, images, scoring_transform(steps))
    head, top1 = ridge_head(features, torch.from_numpy(images.labels), len(data.classes))
    if rank() == 0:
        log.info("The teacher %s is right on %.1f%% of the training images, each left out of its fit.", name, top1)
    return Teacher(name, nn.Sequential(model, head).eval(), steps)


def ridge_head(features: Tensor, labels: Tensor, classes: int) -> tuple[nn.Module, float]:
    """A classifier with calibrated logits, and its leave-one-out top-1 in percent."""
    some = labels[:LEFT_OUT_IMAGES]
    scores = leave_one_out_scores(features[:LEFT_OUT_IMAGES], some, classes)
    weight, bias = fit_head(features, labels, classes).scaled(fit_logit_scale(scores, some)).as_linear()
    head = nn.utils.skip_init(nn.Linear, features.shape[1], classes)
    head.load_state_dict({"weight": weight, "bias": bias})
    return head, 100 * float((scores.argmax(dim=1) == some).float().mean())
