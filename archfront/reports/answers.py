"""Summarise a network's test predictions: accuracy by class, confusions and worst mistakes."""

from collections import Counter
from typing import Any

from archfront.datasets.imagenet import readable_names
from archfront.store.records import Answers


def confusion_counts(answers: Answers) -> list[tuple[int, int, int]]:
    """Return the confusion matrix as (true class, predicted class, count), without its empty cells."""
    counts = Counter(zip(answers.labels, answers.predicted, strict=True))
    return [(label, predicted, count) for (label, predicted), count in sorted(counts.items())]


def class_accuracies(classes: list[str], answers: Answers) -> list[dict[str, Any]]:
    """Return the number of test images and the top-1 accuracy of each class."""
    images = Counter(answers.labels)
    hits = {label: count for label, predicted, count in confusion_counts(answers) if label == predicted}
    return [
        {
            "class": name,
            "images": images[label],
            "top1": 100 * hits.get(label, 0) / images[label] if images[label] else None,
        }
        for label, name in enumerate(classes)
    ]


def worst_mistakes(classes: list[str], answers: Answers) -> list[dict[str, Any]]:
    """Return the wrong predictions that the network was most sure of, with thumbnails."""
    return [
        {
            "file": mistake.image,
            "class": classes[mistake.label],
            "predicted": classes[mistake.predicted],
            "probability": mistake.probability,
            "thumbnail": f"data:image/jpeg;base64,{mistake.thumbnail}",
        }
        for mistake in answers.mistakes
    ]


def answer_counts(classes: list[str], answers: Answers) -> dict[str, Any]:
    """Return the counts for a card. Cards are shipped, so they hold no image or file name."""
    return {"per_class": class_accuracies(readable_names(classes), answers), "confusion": confusion_counts(answers)}


def answers_for_page(classes: list[str], answers: Answers) -> dict[str, Any]:
    """Return the counts and the worst mistakes, for the run's report."""
    return answer_counts(classes, answers) | {"mistakes": worst_mistakes(readable_names(classes), answers)}
