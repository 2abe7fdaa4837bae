"""Knowledge distillation for `train --teacher`: the teacher and the loss (Hinton et al., 2015)."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.functional import kl_div

from archfront.datasets.preprocessing import Preprocessing

TEMPERATURE = 2.0
TEACHER_WEIGHT = 0.5


class Teacher(NamedTuple):
    """A frozen network that gives logits for the classes of the data."""

    name: str
    network: nn.Module
    preprocessing: Preprocessing


def distillation_loss(label_loss: Tensor, logits: Tensor, teacher_logits: Tensor) -> Tensor:
    """Mix the loss on the labels with the KL divergence from the teacher's softened predictions."""
    student = (logits.float() / TEMPERATURE).log_softmax(dim=1)
    teacher = (teacher_logits.float() / TEMPERATURE).log_softmax(dim=1)
    divergence = kl_div(student, teacher, reduction="batchmean", log_target=True)
    return (1 - TEACHER_WEIGHT) * label_loss + TEACHER_WEIGHT * TEMPERATURE**2 * divergence
