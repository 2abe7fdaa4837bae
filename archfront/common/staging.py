"""Files that take their places in a folder together, and what a killed command leaves behind."""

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
_LABELS = (".json", ".csv", ".html")
_SCRATCH = re.compile(r"\..*\.(?:(?P<host>[0-9a-f]{8})-(?P<pid>\d{1,9})-)?[0-9a-f]{8}\.partial(-journal)?", re.DOTALL)


class Staging:
    """Every old file leaves before any new one comes, so the two are never seen together. Each step can be repeated.

    Only `new` takes room on the disk. The rest is renaming, and `undo` reverses it until the last file is in place.
    """

    def __init__(self, folder: Path, scratch: Path) -> None:
        self.folder, self.scratch = folder, scratch
        self.new, self.old, self._added = scratch / "new", scratch / "old", scratch / "added"

    def withdraw(self, outdated: Iterable[Path] = ()) -> None:
        """Set aside the files that will be replaced, and the `outdated` ones, which are named from the folder."""
        for name in reversed(_labels_last({*_names(self.new), *outdated})):
            if (self.folder / name).is_file():
                _move(self.folder / name, self.old / name)
            else:
                (self._added / name).parent.mkdir(parents=True, exist_ok=True)
                (self._added / name).touch()

    def install(self) -> None:
        for name in _names(self.new):
            _move(self.new / name, self.folder / name)

    def undo(self) -> None:
        for name in reversed(_names(self._added)):
            if (self.folder / name).is_file():
                (self.folder / name).unlink()
            # A package's empty folders would stand in the way of the next try.
            for parent in name.parents[:-1]:
                with suppress(OSError):
                    (self.folder / parent).rmdir()
        for name in _names(self.old):
            (self.folder / name).unlink(missing_ok=True)
        for name in _names(self.old):
            _move(self.old / name, self.folder / name)

    def discard(self) -> None:
        # `new` goes last, since an empty one says that all were installed.
        for part in (self._added, self.old, self.scratch):
            with suppress(FileNotFoundError):
                shutil.rmtree(part)

    def abandon(self) -> None:
        """Back to the old files, unless all the new ones are already in place."""
        if _names(self.new):
            self.undo()
        self.discard()

    @contextmanager
    def naming_final_places(self) -> Iterator[None]:
        """An error names the file that the user knows."""
        try:
            yield
        except OSError as error:
            if isinstance(error.filename, str) and Path(error.filename).is_relative_to(self.new):
                error.filename = str(self.folder / Path(error.filename).relative_to(self.new))
            raise


@contextmanager
def together(folder: Path, outdated: Iterable[str] = ()) -> Iterator[Path]:
    """Yield a folder to write in. Once the block has ended well its files go to `folder`, and the `outdated` go away.

    A folder that is not there yet appears whole, in one step.
    """
    is_new = not folder.exists()
    clear_leftovers(folder.parent if is_new else folder)
    staging = Staging(folder, scratch_for(folder if is_new else folder / "files"))
    try:
        with staging.naming_final_places():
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
    """A hidden name beside `path`, which says what process is writing it."""
    return path.with_name(f".{path.name}.{_host()}-{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")


def clear_leftovers(folder: Path, *, is_locked: bool = False) -> None:
    """Remove what killed commands were writing in a folder. In one that `is_locked`, no other is at work."""
    for path in folder.glob(".*.partial*"):
        # Another command may be clearing it too, or it may be another user's.
        with suppress(FileNotFoundError, PermissionError):
            if not (parts := _SCRATCH.fullmatch(path.name)) or not (is_locked or _is_abandoned(path, parts)):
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


def _names(root: Path) -> list[Path]:
    """No link is followed, since a folder may be anyone's."""
    if root.is_symlink() or root.parent.is_symlink():
        return []
    return _labels_last(Path(place, file).relative_to(root) for place, _, files in os.walk(root) for file in files)


def _labels_last(names: Iterable[Path]) -> list[Path]:
    """So that a card or a table never speaks of a file that is not there."""
    return sorted(names, key=lambda name: (_LABELS.index(name.suffix) if name.suffix in _LABELS else -1, name))


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
