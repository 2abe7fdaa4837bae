"""Where a trained network is right and wrong on its test images."""

from collections import Counter
from typing import Any

from archfront.datasets.imagenet import readable_names
from archfront.store.records import Answers


def confusion_counts(answers: Answers) -> list[tuple[int, int, int]]:
    """The true class, the predicted one and a count. Empty cells are left out: 1,000 classes have a million."""
    counts = Counter(zip(answers.labels, answers.predicted, strict=True))
    return [(label, predicted, count) for (label, predicted), count in sorted(counts.items())]


def class_accuracies(classes: list[str], answers: Answers) -> list[dict[str, Any]]:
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
    """Return what a card holds. It is shipped, so it has nothing of the images themselves."""
    return {"per_class": class_accuracies(readable_names(classes), answers), "confusion": confusion_counts(answers)}


def answer_facts(classes: list[str], answers: Answers) -> dict[str, Any]:
    """Return what the run's own page holds."""
    return answer_counts(classes, answers) | {"mistakes": worst_mistakes(readable_names(classes), answers)}
