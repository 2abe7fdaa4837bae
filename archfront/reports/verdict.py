"""Say in one sentence how a network compares with timm's models in speed and accuracy."""

from collections import Counter

import numpy as np

from archfront.common.amounts import readable
from archfront.datasets.balance import RECALL, balanced_accuracy, recalls
from archfront.datasets.imagenet import is_imagenet_classifier
from archfront.deploy.devices.profile import USELESS_SPREAD
from archfront.migrations.images import is_same_test_set
from archfront.reports.baselines import (
    estimates_imagenet,
    is_imagenet_test,
    shares_test,
    unpruned_name,
    unpruned_within_limits,
)
from archfront.reports.margins import paired_difference
from archfront.reports.timings import FLOAT32_MS, THIS_MACHINE, common_latency, is_too_noisy, measured_times, spread
from archfront.store.records import Answers, Trained
from archfront.store.run import StoredRun

CLASSES_NAMED = 5
SAME_SPEED = 0.05
"""Times that differ by less than this share, or than their spread, are called equal."""
CHANCE_ERRORS = 1.645
"""Standard errors by which a network must beat guessing: one-sided, at 95% confidence."""
SAME_ACCURACY, SAME_ESTIMATE = 0.5, 1.0
"""Points within which a top-1 on ImageNet, and an estimate of one, count as equal to a published figure."""


def verdict(run: StoredRun, arch: str) -> str | None:
    """Return how a network compares with timm's models and how it does on each class; None without a comparison."""
    sentence, trained = _comparison(run, arch), run.results.trained.get(arch)
    return sentence and " ".join([sentence, *(class_findings(run, trained) if trained else ())])


def no_verdict(run: StoredRun, arch: str) -> str:
    """Return why a network that was built has no comparison with timm's models."""
    if trained := run.results.trained.get(arch):
        return (
            f"{_subject(run, arch)} has a top-1 of {trained.top1:.1f}% on {trained.images:,} test images, but none of "
            "timm's models was tested on them, so this run cannot say whether it beats one; a search with "
            "--space pretrained can."
        )
    return (
        f"{_subject(run, arch)} is untrained and none of timm's models was tested beside it, "
        "so this run cannot say whether it beats one."
    )


def _subject(run: StoredRun, arch: str) -> str:
    winners = run.results.winners
    return f"Winner {winners.index(arch) + 1}" if arch in winners else "This network"


def class_findings(run: StoredRun, trained: Trained) -> list[str]:
    """Return sentences on what the largest class alone scores, on classes mostly missed, and on required recalls."""
    if not (answers := trained.answers) or is_imagenet_classifier(trained.classes):
        return []
    counts, by_label = Counter(answers.labels), recalls(answers.labels, answers.predicted)
    ((largest, count),) = counts.most_common(1)
    sentences = [
        f"Always answering {trained.classes[largest]} scores {100 * count / trained.images:.1f}%. "
        f"With each class counting the same, guessing scores {100 / len(counts):.1f}% and the network "
        f"{balanced_accuracy(answers.labels, answers.predicted):.1f}%."
    ]

    def found(label: int) -> str:
        return f"{round(by_label[label] * counts[label] / 100)} of {counts[label]} found"

    if missed := sorted((label for label in by_label if by_label[label] < 50), key=by_label.__getitem__):
        named = ", ".join(f"{trained.classes[label]} ({found(label)})" for label in missed[:CLASSES_NAMED])
        more = f" and {len(missed) - CLASSES_NAMED} more classes" if len(missed) > CLASSES_NAMED else ""
        sentences.append(f"It misses most test images of {named}{more}.")
    for label, name in enumerate(trained.classes):
        if (wanted := run.config.min.get(RECALL + name)) is not None:
            outcome = "cannot be checked, for lack of test images"
            if label in counts:
                outcome = f"is {'met' if by_label[label] >= wanted else 'NOT met'} on the test images ({found(label)})"
            sentences.append(f"The recall of {wanted:g}% asked for {name} {outcome}.")
    return sentences


def _comparison(run: StoredRun, arch: str) -> str | None:
    """Return the sentence for a network; None if it and timm's models have no measurement in common."""
    if arch not in run.results.built:
        return None
    subject, trained = _subject(run, arch), run.results.trained.get(arch)
    if trained and (failure := at_chance(trained)):
        return f"{subject} has failed: {failure}."
    if trained and trained.answers and any(shares_test(run, trained, model) for model in run.results.unpruned):
        return f"{subject} {_against_unpruned(run, arch, trained, trained.answers)}."
    return f"{subject} {_against_baselines(run, arch, trained)}." if run.results.baselines else None


def first_verdict(run: StoredRun) -> str | None:
    """Return the sentence for the run's first winner."""
    return verdict(run, run.results.winners[0]) if run.results.winners else None


def at_chance(trained: Trained) -> str | None:
    """Return a message if a network is not clearly better than guessing.

    It is judged by mean recall, so that always naming the commonest class does not pass.
    """
    if not trained.answers:
        return None
    labels, predicted = np.array(trained.answers.labels), np.array(trained.answers.predicted)
    classes, places, counts = np.unique(labels, return_inverse=True, return_counts=True)
    # Whatever ignores the images has this mean recall, or less where it also names classes that the test lacks.
    guessing = np.isin(predicted, classes).mean() / len(classes)
    recall = (np.bincount(places, labels == predicted) / counts).mean()
    error = np.sqrt(guessing * (1 - guessing) * (1 / counts).sum()) / len(classes)
    # On a handful of images nothing is clear, and a network that gets most of them right has not failed.
    if len(classes) < 2 or recall > guessing + min(CHANCE_ERRORS * error, (1 - guessing) / 2):
        return None
    return (
        f"its {trained.top1:.1f}% on {trained.images:,} test images is not clearly better than chance. "
        "Check the images and their labels, or train it for longer"
    )


def int8_verdict(run: StoredRun) -> str | None:
    """Return a sentence on how quantising changed the winners' speed on this machine, and their accuracy."""
    built = [run.results.built[arch] for arch in run.results.winners if arch in run.results.built]
    if not (ratios := [each.float32_ms / each.this_machine_ms for each in built if each.float32_ms]):
        return None
    ratio, where = float(np.median(ratios)), f"{built[0].runtime.name} on this machine"
    sentence = f"int8 is {ratio:.1f} times as fast as float32 in {where}"
    if any(is_too_noisy(run, arch, latency) for arch in run.results.winners for latency in (THIS_MACHINE, FLOAT32_MS)):
        sentence = f"The timings are too noisy to tell whether int8 is faster than float32 in {where}"
    elif ratio <= 1 + SAME_SPEED:
        sentence = f"int8 is no faster than float32 in {where}: it takes {1 / ratio:.1f} times as long"
    elif slow := sum(each <= 1 + SAME_SPEED for each in ratios):
        sentence += f", but no faster for {slow} of the {len(ratios)} winners"
    trained = filter(None, map(run.results.trained.get, run.results.winners))
    if changes := [each.top1 - each.float32_top1 for each in trained if each.float32_top1 is not None]:
        return f"{sentence}. It changes the winners' top-1 by {np.mean(changes):+.1f} points on average."
    return f"{sentence}."


def clearly_better(run: StoredRun, arch: str) -> list[str]:
    """Return the networks that beat `arch` significantly on the same test images, the most accurate first."""
    trained, better = run.results.trained, []
    own = trained[arch]
    for other, rival in trained.items():
        is_same_test = is_same_test_set((rival.test, own.test), (rival.data, own.data))
        if own.answers and rival.answers and is_same_test and rival.answers.labels == own.answers.labels:
            labels = np.array(own.answers.labels)
            lead, margin = paired_difference(
                labels == rival.answers.predicted, labels == own.answers.predicted, own.objects
            )
            if lead > margin:
                better.append(other)
    return sorted(better, key=lambda other: -trained[other].top1)


def _against_unpruned(run: StoredRun, arch: str, trained: Trained, answers: Answers) -> str:
    """Compare a network with an unpruned model that was tested on the same images.

    The first winner is compared with the most accurate model within the limits, and any other
    network with the most accurate one that is no slower.
    """
    models = run.results.unpruned
    times = {each: measured_times(run, each) for each in (arch, *(model.arch for model in models))}
    latency = common_latency(run, times.values())
    ms = {each: known[latency] for each, known in times.items()}
    kind = "stock model" if models[0].kind == "stock" else "unpruned model"
    if run.results.winners[:1] == [arch]:
        rivals = unpruned_within_limits(run)
        role = f"the most accurate {kind}" + (" within the limits" if len(rivals) < len(models) else "")
    else:
        rivals = [model for model in models if ms[model.arch] <= ms[arch]]
        role = f"the most accurate {kind} that is no slower"
    if not rivals:
        rivals = [model for model in models if ms[model.arch] == min(ms[each.arch] for each in models)]
        role = f"the fastest {kind}"
    rival = max(rivals, key=lambda model: (model.top1, -ms[model.arch]))
    test = f"on {trained.images:,} test images"
    if rival.arch == arch and rival.predicted == answers.predicted:
        return f"is itself {role} ({unpruned_name(rival)}): {trained.top1:.1f}% {test}, in {readable(ms[arch])} ms"
    labels = np.array(answers.labels)
    lead, margin = paired_difference(labels == answers.predicted, labels == rival.predicted, trained.objects)
    accuracy = "with no clear difference in accuracy" if abs(lead) <= margin else f"and is {_accuracy_words(lead)}"
    noise = max(spread(run, each, latency) or 0 for each in (arch, rival.arch))
    return (
        f"{_speed_words(ms[arch], ms[rival.arch], noise)} {role} ({unpruned_name(rival)}), {accuracy}: "
        f"{_times_words(ms[arch], ms[rival.arch])}, and {trained.top1:.1f}% against {rival.top1:.1f}% {test} "
        f"({lead:+.1f} ± {margin:.1f} points at 95% confidence)"
    )


def _against_baselines(run: StoredRun, arch: str, trained: Trained | None) -> str:
    """Compare a network with a timm model whose only known accuracy is its published one on ImageNet."""
    models, own = run.results.baselines, measured_times(run, arch)
    latency = common_latency(run, [own, *(model.timed for model in models)])
    as_fast = [model for model in models if model.timed[latency] <= own[latency]]
    fastest = min(models, key=lambda model: model.timed[latency])
    rival = max(as_fast, key=lambda model: model.published_top1, default=fastest)
    noise = max(spread(run, arch, latency) or 0, rival.spread)
    speed = f"{_speed_words(own[latency], rival.timed[latency], noise)} timm's {rival.name}"
    times, published = (
        _times_words(own[latency], rival.timed[latency]),
        f"against a published {rival.published_top1:.1f}%",
    )
    if trained and is_imagenet_test(trained):
        standing = _accuracy_words(trained.top1 - rival.published_top1, SAME_ACCURACY)
        return f"{speed}, and is {standing}: {times}, and an ImageNet top-1 of {trained.top1:.1f}% {published}"
    if trained:
        return (
            f"{speed} ({times}) and has a top-1 of {trained.top1:.1f}% on {trained.images:,} test images, "
            "but that model was not tested on them, so this run cannot say which is more accurate"
        )
    if estimates_imagenet(run) and (estimate := run.figures(arch).get("top1_pred")):
        standing = _accuracy_words(estimate - rival.published_top1, SAME_ESTIMATE)
        return (
            f"{speed}, and is estimated to be {standing} once it has trained weights: {times}, "
            f"and an estimated ImageNet top-1 of {estimate:.1f}% {published}"
        )
    return f"{speed} ({times}), but has no accuracy on ImageNet, so this run cannot say which is more accurate"


def _accuracy_words(lead: float, tolerance: float = 0) -> str:
    if abs(lead) <= tolerance:
        return "about as accurate"
    return "more accurate" if lead > 0 else "less accurate"


def _times_words(own_ms: float, rival_ms: float) -> str:
    return f"{readable(own_ms)} against {readable(rival_ms)} ms"


def _speed_words(own_ms: float, rival_ms: float, noise: float) -> str:
    if noise > USELESS_SPREAD:
        return f"has timings too noisy to tell (a spread of {noise:.0%}) whether it is faster than"
    ratio = max(own_ms, rival_ms) / min(own_ms, rival_ms)
    if ratio - 1 <= max(noise, SAME_SPEED):
        return "is about as fast as"
    return f"is {ratio:.1f} times as fast as" if own_ms < rival_ms else f"takes {ratio:.1f} times as long as"
