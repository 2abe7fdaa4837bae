"""A network's predictions on the test images, in the form that a run stores."""

import base64
import io
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from archfront.datasets.images import Data, Images
from archfront.store.records import Answers, Mistake
from archfront.training.accuracy import Accuracy

MISTAKES, THUMBNAIL_SIZE = 8, 96


def scored_fields(score: Accuracy, test: Images) -> dict[str, Any]:
    """Return the fields of `Trained` that come from a test: accuracy, predictions and the most confident mistakes."""
    wrong = np.flatnonzero(score.predicted != test.labels)
    mistakes = [
        Mistake(
            image=test.name(row),
            label=int(test.labels[row]),
            predicted=int(score.predicted[row]),
            probability=float(score.probability[row]),
            thumbnail=_thumbnail(test, row),
        )
        for row in wrong[np.argsort(-score.probability[wrong], kind="stable")[:MISTAKES]]
    ]
    answers = Answers(labels=test.labels.tolist(), predicted=score.predicted.tolist(), mistakes=mistakes)
    size = {"images": len(test), "objects": test.effective_count}
    return size | {"top1": score.top1, "top5": score.top5, "answers": answers, "test": test.fingerprint}


def top1_with_repeats(top1: float, data: Data, score: Callable[[Images], Sequence[Accuracy]]) -> float | None:
    """Return the top-1 on `data.test` and `data.repeats` together, given that on the first; None without repeats."""
    if not data.repeats:
        return None
    return float(np.average([top1, score(data.repeats)[0].top1], weights=[len(data.test), len(data.repeats)]))


def _thumbnail(images: Images, row: int) -> str:
    image, file = images.open(row), io.BytesIO()
    image.thumbnail((THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    image.save(file, "JPEG", quality=70)
    return base64.b64encode(file.getvalue()).decode()
