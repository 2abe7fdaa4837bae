"""Public files, downloaded once into the cache."""

from pathlib import Path

from archfront.common.cache import cache_folder
from archfront.common.deferred import deferred
from archfront.common.errors import InputError

pooch = deferred("pooch")


def download(url: str, name: str, sha256: str | None, remedy: str) -> Path:
    try:
        return Path(pooch.retrieve(url, sha256, fname=name, path=cache_folder() / "downloads"))
    except (OSError, ValueError) as error:
        raise InputError(f"cannot download {url} ({str(error)[:200]}). Fetch that file by hand and {remedy}") from error
