"""Say how much more accuracy a run with a time budget could have: from its teacher, and from more time."""

from archfront.common.amounts import duration_text
from archfront.reports.margins import margin_of
from archfront.store.run import StoredRun

ERROR_EXPONENT = 0.12
"""A model's error falls roughly with this power of its training."""
SATURATED_PASSES = 4
"""After so many passes over the same images, more gain little."""


def headroom(run: StoredRun) -> list[str]:
    """Return a sentence on the teacher and one on a longer `--time`, where each applies."""
    return list(filter(None, [_teacher(run), _more_time(run)]))


def _teacher(run: StoredRun) -> str | None:
    if not (teacher := run.results.teacher):
        return None
    is_beaten = any(trained.top1 > teacher.top1 for trained in run.results.trained.values())
    meaning = (
        "is below the best winner's, so a stronger --teacher may add more" if is_beaten else "is about their ceiling"
    )
    return (
        f"The teacher, {teacher.name}, labelled {teacher.used:,} of {teacher.found:,} unlabelled photos for the "
        f"winners. Its own {teacher.top1:.1f}% ± {margin_of(teacher.top1, teacher.objects):.1f} on "
        f"{teacher.images:,} test images {meaning}."
    )


def _more_time(run: StoredRun) -> str | None:
    passes, seconds = run.results.passes, run.config.time
    if not (passes and seconds and run.results.unpruned):
        return None
    seen = f"The adapted model saw each image {passes:.1f} times"
    if passes >= SATURATED_PASSES:
        return f"{seen}, so more images would help it more than more time."
    gain = (100 - run.results.unpruned[0].top1) * (1 - min(2, SATURATED_PASSES / passes) ** -ERROR_EXPONENT)
    longer = f"{run.command('resume')} --time {duration_text(2 * seconds)}"
    return f"{seen}. As a rough estimate, twice the time would add {gain:.1f} points: {longer}"
