"""A teacher, and the loss that draws a network towards its answers (Hinton et al., 2015)."""

from typing import NamedTuple

from torch import Tensor, nn
from torch.nn.functional import kl_div

from archfront.datasets.preprocessing import Preprocessing

TEMPERATURE = 2.0
TEACHER_SHARE = 0.5


class Teacher(NamedTuple):
    name: str
    network: nn.Module
    """It gives logits for the classes of the data, and is never trained."""
    preprocessing: Preprocessing


def distilled(label_loss: Tensor, logits: Tensor, teacher_logits: Tensor) -> Tensor:
    own, wanted = ((each.float() / TEMPERATURE).log_softmax(dim=1) for each in (logits, teacher_logits))
    divergence = kl_div(own, wanted, reduction="batchmean", log_target=True)
    return (1 - TEACHER_SHARE) * label_loss + TEACHER_SHARE * TEMPERATURE**2 * divergence
