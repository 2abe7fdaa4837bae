"""Download public files into the cache, once."""

import hashlib
from pathlib import Path

from archfront.common.cache import cache_folder
from archfront.common.errors import InputError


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
    content = path.read_bytes()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _folder() -> Path:
    return cache_folder() / "downloads"
