"""Results that are slow to make and safe to lose, shared by every process of one user."""

import json
import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from archfront.common.files import write_file
from archfront.common.messages import log


def cache_folder() -> Path:
    folder = Path(os.environ.get("ARCHFRONT_CACHE") or user_cache_path("archfront"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def cached_numbers(
    name: str, keys: Collection[str], compute: Callable[[str], Sequence[float]]
) -> dict[str, list[float]]:
    """Some numbers for each key, from the cache file `name`. `compute` makes those that it lacks."""
    path = cache_folder() / f"{name}.json"
    with FileLock(path.with_suffix(".lock")):
        known = _read_numbers(path)
        if missing := [key for key in keys if key not in known]:
            known |= {key: list(compute(key)) for key in missing}
            write_file(path, json.dumps(known))
    return {key: known[key] for key in keys}


def _read_numbers(path: Path) -> dict[str, list[float]]:
    if not path.exists():
        return {}
    try:
        return {key: list(map(float, row)) for key, row in json.loads(path.read_bytes()).items()}
    except (ValueError, TypeError, AttributeError):
        log.warning("the cache file %s is damaged, and is being made again", path)
        return {}
