"""Warnings about files of a data set that were left out or look wrong."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from archfront.common.messages import log

NAMES_SHOWN, PROBLEMS_SHOWN = 5, 12


class Note(NamedTuple):
    """A problem, and the file or class that has it."""

    problem: str
    subject: str

    def __str__(self) -> str:
        return f"{self.problem}: {self.subject}"


def skipped(path: object, reason: str) -> Note:
    """Return the note that a file or folder was left out."""
    return Note(f"skipped ({reason})", str(path))


def log_notes(notes: Iterable[Note]) -> None:
    """Log one warning for each problem, naming the first few files that have it."""
    subjects = defaultdict(list)
    for note in notes:
        subjects[note.problem].append(note.subject)
    groups = list(subjects.items())
    for problem, names in groups[:PROBLEMS_SHOWN]:
        more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
        log.warning(f"{problem}: {', '.join(names[:NAMES_SHOWN])}{more}")
    if rest := sum(len(names) for _, names in groups[PROBLEMS_SHOWN:]):
        log.warning(f"there are {rest:,} more warnings about the images")
