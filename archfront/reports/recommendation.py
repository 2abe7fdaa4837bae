"""Recommend one winner: the fastest that is within noise of the most accurate, judged without the test images."""

from archfront.reports.margins import is_within_noise
from archfront.reports.timings import common_latency, measured_times
from archfront.store.ranking import quality_column
from archfront.store.run import StoredRun


def recommended_winner(run: StoredRun) -> int | None:
    """Return the winner's number, by the one-standard-error rule on the search's accuracy.

    It is 1 where the search measured no accuracy of known noise, and None where there are no winners.
    """
    winners, quality = run.results.winners, run.plan.columns[quality_column(run)]
    if not (winners and quality.objects):
        return 1 if winners else None
    accuracies = [run.figures(arch)[quality.name] for arch in winners]
    best = max(accuracies)
    times = [measured_times(run, arch) for arch in winners]
    latency = common_latency(run, times)
    near = [index for index, accuracy in enumerate(accuracies) if is_within_noise(accuracy, best, quality.objects)]
    return 1 + min(near, key=lambda index: times[index][latency])


def recommendation(run: StoredRun) -> str | None:
    """Return the sentence that recommends a trained winner, with the command that exports it."""
    number = recommended_winner(run)
    if not (number and run.plan.columns[quality_column(run)].objects):
        return None
    if run.results.winners[number - 1] not in run.results.trained:
        return None
    return (
        f"Recommended: winner {number}, the fastest that was within noise of the most accurate in the search. "
        f"To export it: {run.command('export')} --winner {number}"
    )
