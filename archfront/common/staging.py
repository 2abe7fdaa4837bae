"""Replace several files of a folder as one transaction, and clean up after killed commands."""

import os
import re
import shutil
import socket
import sys
import time
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

ABANDONED_AFTER_SECONDS = 24 * 3600
_METADATA_SUFFIXES = (".json", ".csv", ".html")
_SCRATCH = re.compile(r"\..*\.(?:(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-)?[0-9a-f]{8}\.partial(-journal)?", re.DOTALL)


class Staging:
    """A transaction that replaces files in `folder` with those written to `new`, inside the folder `scratch`.

    Every old file is moved out before any new one is moved in, so the two sets are never mixed. Each step is
    idempotent. Only `new` takes disk space: the rest is renaming, which `undo` reverses until the last file is in
    place.
    """

    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder, self.scratch = folder, scratch
        self.new, self.old, self._added = scratch / "new", scratch / "old", scratch / "added"

    def withdraw(self, outdated: Iterable[Path] = ()) -> None:
        """Move aside the files that will be replaced, and the `outdated` ones, given relative to the folder."""
        for name in reversed(_metadata_last({*_files_under(self.new), *outdated})):
            if (self.folder / name).is_file():
                _move(self.folder / name, self.old / name)
            else:
                (self._added / name).parent.mkdir(parents=True, exist_ok=True)
                (self._added / name).touch()

    def install(self) -> None:
        """Move the new files into the folder."""
        for name in _files_under(self.new):
            _move(self.new / name, self.folder / name)

    def undo(self) -> None:
        """Remove the new files that were installed, and restore the old ones."""
        for name in reversed(_files_under(self._added)):
            if (self.folder / name).is_file():
                (self.folder / name).unlink()
            # Empty folders left from a model package would block the next attempt.
            for parent in name.parents[:-1]:
                with suppress(OSError):
                    (self.folder / parent).rmdir()
        for name in _files_under(self.old):
            (self.folder / name).unlink(missing_ok=True)
        for name in _files_under(self.old):
            _move(self.old / name, self.folder / name)

    def discard(self) -> None:
        """Delete the scratch folder."""
        # `new` goes last, since an empty one records that the installation finished.
        for part in (self._added, self.old, self.scratch):
            with suppress(FileNotFoundError):
                shutil.rmtree(part)

    def abandon(self) -> None:
        """End the transaction, rolling it back unless all the new files are already in place."""
        if _files_under(self.new):
            self.undo()
        self.discard()

    @contextmanager
    def reporting_final_paths(self) -> Iterator[None]:
        """Make an OSError inside the block name a file's final path instead of its temporary one."""
        try:
            yield
        except OSError as error:
            if isinstance(error.filename, str) and Path(error.filename).is_relative_to(self.new):
                error.filename = str(self.folder / Path(error.filename).relative_to(self.new))
            raise


@contextmanager
def together(folder: Path, outdated: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a temporary folder whose files move to `folder` together if the block succeeds.

    The `outdated` files are removed at the same time. A folder that does not exist yet appears in one atomic step.
    """
    is_new = not folder.exists()
    clear_leftovers(folder.parent if is_new else folder)
    staging = Staging(folder, scratch_for(folder if is_new else folder / "files"))
    try:
        with staging.reporting_final_paths():
            staging.new.mkdir(parents=True)
            yield staging.new
        if is_new:
            staging.new.replace(folder)
        else:
            staging.withdraw(map(Path, outdated))
            staging.install()
    finally:
        staging.abandon()


def scratch_for(path: Path) -> Path:
    """Return a hidden temporary path beside `path`, whose name identifies this host and process."""
    return path.with_name(f".{path.name}.{_host()}-{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")


def clear_leftovers(folder: Path, *, is_locked: bool = False) -> None:
    """Remove the temporary files of killed commands from a folder, and roll back their transactions.

    With `is_locked` the caller holds the folder's lock, so every temporary file in it is abandoned.
    """
    for path in folder.glob(".*.partial*"):
        # Another command may be clearing it too, or it may be another user's.
        with suppress(FileNotFoundError, PermissionError):
            parts = _SCRATCH.fullmatch(path.name)
            if not parts or not (is_locked or _is_abandoned(path, parts)):
                continue
            if path.is_dir() and not path.is_symlink():
                Staging(folder, path).abandon()
            else:
                path.unlink()


def _is_abandoned(path: Path, parts: re.Match[str]) -> bool:
    if not parts["pid"]:
        return True
    # On Windows, signal 0 is Ctrl-C.
    if parts["host"] != _host() or sys.platform == "win32":
        return time.time() - path.lstat().st_mtime > ABANDONED_AFTER_SECONDS
    try:
        os.kill(int(parts["pid"]), 0)
    except ProcessLookupError:
        return True
    return False


def _host() -> str:
    return f"{zlib.crc32(socket.gethostname().encode()):08x}"


def _files_under(root: Path) -> list[Path]:
    """List the files under `root` as relative paths. Links are not followed, since the folder may be untrusted."""
    if root.is_symlink() or root.parent.is_symlink():
        return []
    return _metadata_last(Path(parent, file).relative_to(root) for parent, _, files in os.walk(root) for file in files)


def _metadata_last(names: Iterable[Path]) -> list[Path]:
    """Sort files in installation order, so that a card or a table never refers to a file that is not there yet."""
    ranks = {suffix: rank for rank, suffix in enumerate(_METADATA_SUFFIXES)}
    return sorted(names, key=lambda name: (ranks.get(name.suffix, -1), name))


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
