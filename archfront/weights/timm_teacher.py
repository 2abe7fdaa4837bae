"""A timm model as a teacher of the user's classes."""

import timm
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, one_hot

from archfront.common.errors import InputError, excerpt
from archfront.common.messages import log
from archfront.datasets.images import Data
from archfront.training.accuracy import outputs
from archfront.training.batches import scoring_transform
from archfront.training.distillation import Teacher
from archfront.training.ranks import rank
from archfront.weights.timm_models import PREFIX, create_timm

MAX_IMAGES = 20_000
PENALTIES = torch.logspace(-3, 2, 11).tolist()
"""As multiples of the features' summed variance."""
SHARPNESSES = torch.logspace(0, 1.5, 10).tolist()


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


def ridge_head(features: Tensor, labels: Tensor, classes: int) -> tuple[nn.Linear, float]:
    """A classifier, and its leave-one-out top-1 in percent.

    Ridge regression gives scores and not logits, so they are scaled for the least leave-one-out cross-entropy.
    """
    features, targets = features.double(), one_hot(labels, classes).double()
    centre, prior = features.mean(dim=0), targets.mean(dim=0)
    left, singular, right = torch.linalg.svd(features - centre, full_matrices=False)
    projected, variance = left.T @ (targets - prior), max(float(singular.square().sum()) / len(labels), 1e-12)

    def left_out(penalty: float) -> Tensor:
        kept = singular**2 / (singular**2 + penalty * variance)
        leverage = left**2 @ kept + 1 / len(labels)
        return targets - (targets - prior - left @ (kept[:, None] * projected)) / (1 - leverage[:, None])

    _, penalty, sharpness = min(
        (float(cross_entropy(sharpness * scores, labels)), penalty, sharpness)
        for penalty, scores in zip(PENALTIES, map(left_out, PENALTIES), strict=True)
        for sharpness in SHARPNESSES
    )
    weight = right.T @ ((singular / (singular**2 + penalty * variance))[:, None] * projected)
    head = nn.utils.skip_init(nn.Linear, len(centre), classes)
    head.load_state_dict({"weight": sharpness * weight.T, "bias": sharpness * (prior - centre @ weight)})
    return head, 100 * float((left_out(penalty).argmax(dim=1) == labels).double().mean())
