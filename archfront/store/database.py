"""A run's store: one SQLite file with one writer. It holds numbers and text, and never code."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from archfront.common.errors import InputError, check_version
from archfront.common.files import replacing
from archfront.common.folders import shell_path
from archfront.common.messages import log
from archfront.common.staging import clear_leftovers
from archfront.evolution.arrays import Indexes, Values

FILE = "run.sqlite"
VERSION = 3
"""Each version only adds fields to the records, so an earlier one is read as it is, and is renumbered when written."""

LOCK_PATIENCE_SECONDS, SILENT_WAIT_SECONDS = 0.2, 30

_SCHEMA = f"""
CREATE TABLE documents (name TEXT PRIMARY KEY, content TEXT NOT NULL);
CREATE TABLE trials (generation INTEGER NOT NULL, arch TEXT NOT NULL, figures BLOB NOT NULL, error TEXT NOT NULL);
PRAGMA user_version = {VERSION};
"""


class Trials(NamedTuple):
    generations: NDArray[np.int64]
    archs: list[str]
    values: Values
    errors: list[str]

    def take(self, rows: Indexes) -> "Trials":
        archs, errors = ([texts[row] for row in rows] for texts in (self.archs, self.errors))
        return Trials(self.generations[rows], archs, self.values[rows], errors)

    def latest(self) -> "Trials":
        """One row for each architecture, in the order of their first evaluation, with its last values."""
        return self.take(np.array(list({arch: row for row, arch in enumerate(self.archs)}.values()), dtype=np.intp))


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / FILE
        if not self.path.is_file():
            raise InputError(f"{folder} holds no run: it has no {FILE}")
        with _transaction(self.path) as database:
            check_version(f"the run {folder}", database.execute("PRAGMA user_version").fetchone()[0], VERSION)

    @classmethod
    def create(cls, folder: Path, documents: Mapping[str, str]) -> "Store":
        with replacing(folder / FILE) as scratch, _transaction(scratch) as database:
            database.executescript(_SCHEMA)
            database.executemany("INSERT INTO documents VALUES (?, ?)", documents.items())
        return cls(folder)

    def document(self, name: str) -> str | None:
        with _transaction(self.path) as database:
            row = database.execute("SELECT content FROM documents WHERE name = ?", (name,)).fetchone()
        return row and row[0]

    def write(self, documents: Mapping[str, str], trials: Trials | None = None) -> None:
        """All of it or none."""
        with _transaction(self.path) as database:
            database.executemany("INSERT OR REPLACE INTO documents VALUES (?, ?)", documents.items())
            database.execute(f"PRAGMA user_version = {VERSION}")
            if trials:
                figures = [row.tobytes() for row in trials.values.astype("<f8")]
                rows = zip(trials.generations.tolist(), trials.archs, figures, trials.errors, strict=True)
                database.executemany("INSERT INTO trials VALUES (?, ?, ?, ?)", rows)

    def clear_journal(self) -> None:
        """For the sole writer. Opening rolled back a journal that held anything; SQLite leaves one that did not."""
        self.path.with_name(f"{FILE}-journal").unlink(missing_ok=True)

    def trials(self, columns: int) -> Trials:
        """Every evaluation, in order. An architecture that was measured again has several rows."""
        with _transaction(self.path) as database:
            rows = database.execute("SELECT generation, arch, figures, error FROM trials ORDER BY rowid").fetchall()
        parts: list[Sequence] = list(zip(*rows, strict=True)) or [()] * 4
        try:
            values = np.frombuffer(b"".join(parts[2]), "<f8").reshape(len(rows), columns)
        except (TypeError, ValueError) as error:
            raise InputError(f"the store {self.path} is damaged: {error}") from error
        return Trials(np.array(parts[0], dtype=np.int64), list(parts[1]), values, list(parts[3]))


@contextmanager
def sole_writer(folder: Path, *, waits: bool = False) -> Iterator[None]:
    """The lock ends with its process. A study `waits` for it, since its writers are many and brief.

    Without `flock` the file itself is the lock. filelock breaks that of a dead process and takes it on its next try,
    but cannot tell whether one on another machine is dead.
    """
    lock = FileLock(path := folder / ".lock")
    try:
        lock.acquire(timeout=SILENT_WAIT_SECONDS if waits else LOCK_PATIENCE_SECONDS)
    except Timeout as error:
        remedy = f"If it was killed on another machine, free the folder with: rm {shell_path(path)}"
        if not waits:
            raise InputError(
                f"another archfront is writing to {folder}; wait for it, or use another folder. {remedy}"
            ) from error
        log.info("Waiting for another archfront that is writing to %s. %s", folder, remedy)
        lock.acquire()
    try:
        for place in (folder, *folder.glob("*/")):
            clear_leftovers(place, is_locked=place == folder or place.name in ("weights", "checkpoints", "runs"))
        yield
    finally:
        lock.release()


@contextmanager
def _transaction(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=30)) as database, database:
            database.execute("PRAGMA trusted_schema = OFF")
            yield database
    except sqlite3.Error as error:
        if error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")):
            raise OSError(None, f"{error}; the disk may be full, or closed to writing", str(path)) from error
        raise InputError(f"the store {path} is damaged, or is not archfront's: {error}") from error
