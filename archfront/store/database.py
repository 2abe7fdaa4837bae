"""The store of a run or a comparison: one SQLite file with one writer. It holds numbers and text, and never code."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray

from archfront.common.errors import InputError, check_version
from archfront.common.files import replacing
from archfront.common.folders import shell_path
from archfront.common.messages import log
from archfront.common.staging import clear_leftovers
from archfront.evolution.arrays import Indexes, Values
from archfront.migrations.runs import VERSION, migrate_run

FILE = "run.sqlite"
LOCK_PATIENCE_SECONDS, SILENT_WAIT_SECONDS = 0.2, 30

_SCHEMA = """
CREATE TABLE documents (name TEXT PRIMARY KEY, content TEXT NOT NULL);
CREATE TABLE trials (generation INTEGER NOT NULL, arch TEXT NOT NULL, figures BLOB NOT NULL, error TEXT NOT NULL);
"""


class Trials(NamedTuple):
    """Evaluations, as columns. `errors` is empty text for those that succeeded."""

    generations: NDArray[np.int64]
    archs: list[str]
    values: Values
    errors: list[str]

    def take(self, rows: Indexes) -> "Trials":
        archs, errors = ([texts[row] for row in rows] for texts in (self.archs, self.errors))
        return Trials(self.generations[rows], archs, self.values[rows], errors)

    def latest(self) -> "Trials":
        """Return one row for each architecture, with its last values, in the order of first evaluation."""
        return self.take(np.array(list({arch: row for row, arch in enumerate(self.archs)}.values()), dtype=np.intp))


class Store:
    """Named documents of JSON or TOML, and a table of trials.

    A store of an earlier version is migrated in memory when it is read, and on disk when it is first written.
    """

    kind, file_name, version = "run", FILE, VERSION

    def __init__(self, folder: Path) -> None:
        self.folder, self.path = folder, folder / self.file_name
        if not self.path.is_file():
            raise InputError(f"{folder} holds no {self.kind}: it has no {self.file_name}")

    @classmethod
    def create(cls, folder: Path, documents: Mapping[str, str]) -> Self:
        """Create the store in `folder`, atomically, with these first documents."""
        with replacing(folder / cls.file_name) as scratch, _transaction(scratch) as database:
            database.executescript(f"{_SCHEMA} PRAGMA user_version = {cls.version};")
            database.executemany("INSERT INTO documents VALUES (?, ?)", documents.items())
        return cls(folder)

    def migrate(self, documents: dict[str, str], version: int) -> dict[str, str]:
        """Return the documents of an earlier format version in the current one."""
        return migrate_run(documents, version, self.folder)

    def documents(self) -> dict[str, str]:
        """Return every document, in the current format."""
        with _transaction(self.path) as database:
            # One transaction, so that the version is that of the documents even while another process writes.
            database.execute("BEGIN")
            return self._read_documents(database)

    def _read_documents(self, database: sqlite3.Connection) -> dict[str, str]:
        version = _version(database)
        check_version(f"the {self.kind} {self.folder}", version, self.version)
        documents = dict(database.execute("SELECT name, content FROM documents"))
        try:
            return documents if version == self.version else self.migrate(documents, version)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise self.damaged(error) from error

    def write(self, documents: Mapping[str, str], trials: Trials | None = None) -> None:
        """Replace documents and append trials, in one transaction."""
        with _transaction(self.path) as database:
            is_outdated = _version(database) != self.version
            if is_outdated:
                documents = {**self._read_documents(database), **documents}
            database.executemany("INSERT OR REPLACE INTO documents VALUES (?, ?)", documents.items())
            if is_outdated:
                database.execute(f"PRAGMA user_version = {self.version}")
            if trials:
                values = [row.tobytes() for row in trials.values.astype("<f8")]
                rows = zip(trials.generations.tolist(), trials.archs, values, trials.errors, strict=True)
                database.executemany("INSERT INTO trials VALUES (?, ?, ?, ?)", rows)

    def damaged(self, cause: object) -> InputError:
        """Return the error for content that cannot be read."""
        return InputError(f"the store {self.path} is damaged: {cause}")

    def clear_journal(self) -> None:
        """Delete the empty journal that SQLite leaves after a kill. Only the holder of the lock may call this."""
        self.path.with_name(f"{self.file_name}-journal").unlink(missing_ok=True)

    def trials(self, columns: int) -> Trials:
        """Return every evaluation, in order. An architecture that was measured again has several rows."""
        with _transaction(self.path) as database:
            rows = database.execute("SELECT generation, arch, figures, error FROM trials ORDER BY rowid").fetchall()
        parts: list[Sequence] = list(zip(*rows, strict=True)) or [()] * 4
        try:
            values = np.frombuffer(b"".join(parts[2]), "<f8").reshape(len(rows), columns)
        except (TypeError, ValueError) as error:
            raise self.damaged(error) from error
        return Trials(np.array(parts[0], dtype=np.int64), list(parts[1]), values, list(parts[3]))


@contextmanager
def sole_writer(folder: Path, *, waits: bool = False) -> Iterator[None]:
    """Hold a folder's write lock, and clear what killed commands left in it.

    The lock ends with its process. A study `waits` for it, since its writers are many and brief.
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
            clear_leftovers(place, is_locked=place == folder or place.name in ("weights", "checkpoints", "trials"))
        yield
    finally:
        lock.release()


def _version(database: sqlite3.Connection) -> int:
    return database.execute("PRAGMA user_version").fetchone()[0]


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
