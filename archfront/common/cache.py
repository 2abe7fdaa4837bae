"""Results that are slow to make and safe to lose, shared by every process of one user."""

import json
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from archfront.common.deferred import deferred
from archfront.common.files import write_file
from archfront.common.folders import shell_path
from archfront.common.messages import log

SILENT_WAIT_SECONDS = 10
filelock = deferred("filelock")


def cache_folder() -> Path:
    folder = Path(os.environ.get("ARCHFRONT_CACHE") or user_cache_path("archfront"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def cache_lock(name: str) -> Iterator[None]:
    """Wait for it. Without `flock`, one that was left by a process on another machine would be waited for forever."""
    lock = filelock.FileLock(path := cache_folder() / f"{name}.lock", is_singleton=True)
    try:
        lock.acquire(timeout=SILENT_WAIT_SECONDS)
    except filelock.Timeout:
        log.info("Waiting for another archfront. If it was killed on another machine: rm %s", shell_path(path))
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def cached_numbers(
    name: str,
    keys: Collection[str],
    compute: Callable[[str], Sequence[float]],
    is_sound: Callable[[list[float]], bool] = lambda _: True,
) -> dict[str, list[float]]:
    """Return numbers for each key, from the cache file `name` or else from `compute`. Only sound ones are cached."""
    path = cache_folder() / f"{name}.json"
    with cache_lock(name):
        known = {key: row for key, row in _read_numbers(path).items() if is_sound(row)}
        if missing := [key for key in keys if key not in known]:
            known |= {key: list(compute(key)) for key in missing}
            write_file(path, json.dumps({key: row for key, row in known.items() if is_sound(row)}))
    return {key: known[key] for key in keys}


def _read_numbers(path: Path) -> dict[str, list[float]]:
    if not path.exists():
        return {}
    try:
        return {key: list(map(float, row)) for key, row in json.loads(path.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError):
        log.warning("the cache file %s is damaged, and is being made again", path)
        return {}
