"""A network's predictions on the test images, in the form that a run stores."""

import base64
import io
from typing import Any

import numpy as np

from archfront.datasets.images import Images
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
    return {"top1": score.top1, "top5": score.top5, "images": len(test), "answers": answers, "test": test.fingerprint}


def _thumbnail(images: Images, row: int) -> str:
    image, file = images.open(row), io.BytesIO()
    image.thumbnail((THUMBNAIL_SIZE, THUMBNAIL_SIZE))
    image.save(file, "JPEG", quality=70)
    return base64.b64encode(file.getvalue()).decode()
