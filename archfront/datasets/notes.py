"""What the user should know about files that were left out or look wrong."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from archfront.common.messages import log

NAMES_SHOWN, PROBLEMS_SHOWN = 5, 12


class Note(NamedTuple):
    problem: str
    subject: str

    def __str__(self) -> str:
        return f"{self.problem}: {self.subject}"


def skipped(path: object, reason: str) -> Note:
    return Note(f"skipped ({reason})", str(path))


def log_notes(notes: Iterable[Note]) -> None:
    """One warning for each problem, of bounded length."""
    subjects = defaultdict(list)
    for note in notes:
        subjects[note.problem].append(note.subject)
    groups = list(subjects.items())
    for problem, names in groups[:PROBLEMS_SHOWN]:
        more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
        log.warning(f"{problem}: {', '.join(names[:NAMES_SHOWN])}{more}")
    if rest := sum(len(names) for _, names in groups[PROBLEMS_SHOWN:]):
        log.warning(f"there are {rest:,} more warnings about the images")
