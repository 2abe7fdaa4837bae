"""Score networks' files in their own runtimes, on images that are prepared as `predict` prepares them."""

from collections.abc import Sequence

import numpy as np
import torch

from archfront.common.messages import progress
from archfront.datasets.images import Images
from archfront.datasets.preprocessing import Preprocessing, fitted, normalised
from archfront.deploy.graph import Forward
from archfront.training.accuracy import Accuracy, accuracy_from_summary, summarise_logits

BATCH_SIZE = 32


def file_accuracies(forwards: Sequence[Forward], images: Images, preprocessing: Preprocessing) -> list[Accuracy]:
    """Return the accuracy of each forward function on labelled images, decoding each image only once."""
    answers = []
    with progress("Scoring the files", len(images)) as advance:
        for rows in np.split(np.arange(len(images)), range(BATCH_SIZE, len(images), BATCH_SIZE)):
            pixels = normalised(np.stack([fitted(images.open(row), preprocessing) for row in rows]), preprocessing)
            logits = (np.concatenate([forward(image[None]) for image in pixels]) for forward in forwards)
            labels = torch.from_numpy(images.labels[rows])
            answers.append(torch.stack([summarise_logits(torch.from_numpy(values), labels) for values in logits]))
            advance(len(rows))
    return [accuracy_from_summary(values, images.labels) for values in torch.cat(answers, dim=1)]
