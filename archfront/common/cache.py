"""The on-disk cache of results that are slow to compute and safe to lose, shared by all of a user's processes."""

import json
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from archfront.common.files import write_file
from archfront.common.folders import shell_path
from archfront.common.messages import log

SILENT_WAIT_SECONDS = 10


def cache_folder() -> Path:
    folder = Path(os.environ.get("ARCHFRONT_CACHE") or user_cache_path("archfront"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


@contextmanager
def cache_lock(name: str) -> Iterator[None]:
    """Hold the inter-process lock `name`, waiting for it as long as necessary.

    On a file system without `flock`, a lock left by a killed process on another machine is never released, so a long
    wait prints how to remove it.
    """
    import filelock

    path = cache_folder() / f"{name}.lock"
    lock = filelock.FileLock(path, is_singleton=True)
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
    is_valid: Callable[[list[float]], bool] = lambda _: True,
) -> dict[str, list[float]]:
    """Return the numbers for each key, from the cache file `name` or else from `compute`.

    Results that fail `is_valid` are returned, but not cached.
    """
    path = cache_folder() / f"{name}.json"
    with cache_lock(name):
        known = {key: row for key, row in _read_numbers(path).items() if is_valid(row)}
        if missing := [key for key in keys if key not in known]:
            known |= {key: list(compute(key)) for key in missing}
            write_file(path, json.dumps({key: row for key, row in known.items() if is_valid(row)}))
    return {key: known[key] for key in keys}


def _read_numbers(path: Path) -> dict[str, list[float]]:
    if not path.exists():
        return {}
    try:
        return {key: list(map(float, row)) for key, row in json.loads(path.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError):
        log.warning("the cache file %s is damaged, and is being made again", path)
        return {}
