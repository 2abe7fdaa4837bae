"""The on-disk cache of results that are slow to compute and safe to lose, shared by all of a user's processes."""

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from archfront.common.errors import InputError
from archfront.common.files import write_file
from archfront.common.folders import shell_path
from archfront.common.messages import log

SILENT_WAIT_SECONDS = 10


def cache_folder() -> Path:
    """Return the folder for downloads and cached measurements, creating it if need be."""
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


def cached_values(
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


def download(url: str, name: str, sha256: str | None, remedy: str) -> Path:
    """Return the cached file `name`, downloading it if necessary.

    If the download fails, the error ends with `remedy`, which says what to do with a copy fetched by hand.
    """
    import pooch

    try:
        return Path(pooch.retrieve(url, sha256, fname=name, path=_folder()))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot download {url} ({str(error)[:200]}). Fetch that file by hand and {remedy}") from error


def download_git_blob(url: str, name: str, blob: str, remedy: str) -> Path:
    """Download a file as `download` does, but verify its git blob hash, for want of a known SHA-256."""
    path = _folder() / name
    if path.exists() and git_blob_hash(path) == blob:
        return path
    path.unlink(missing_ok=True)
    found = git_blob_hash(download(url, name, None, remedy))
    if found != blob:
        path.unlink()
        raise InputError(f"{url} came with the git hash {found}, not {blob}. Fetch that file by hand and {remedy}")
    return path


def git_blob_hash(path: Path) -> str:
    """Return the hash that git gives a file's content."""
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _folder() -> Path:
    return cache_folder() / "downloads"
