"""Warnings about files of a data set that were left out or look wrong."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import islice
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


def first_few(names: Collection[str]) -> str:
    """Join the first few names, and count the rest."""
    more = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(islice(names, NAMES_SHOWN)) + more


def summaries(notes: Iterable[Note]) -> list[str]:
    """Return one line for each problem, with how many files have it and the first few of them."""
    subjects = defaultdict(list)
    for note in dict.fromkeys(notes):
        subjects[note.problem].append(note.subject)
    groups = list(subjects.items())
    lines = [
        (f"{len(names):,} " if len(names) > 1 else "") + f"{problem}: {first_few(names)}"
        for problem, names in groups[:PROBLEMS_SHOWN]
    ]
    if rest := sum(len(names) for _, names in groups[PROBLEMS_SHOWN:]):
        lines.append(f"there are {rest:,} more warnings about the images")
    return lines


def log_notes(notes: Iterable[Note]) -> None:
    """Log one warning for each problem."""
    for line in summaries(notes):
        log.warning(line)
