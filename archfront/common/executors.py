"""Map a function over jobs: in this process, or on Ray."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from typing import Any
from unittest.mock import patch

from archfront.common.deferred import deferred
from archfront.common.errors import InputError

Executor = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Like `map`: it yields results in the jobs' order."""

RETRIES = 3

ray = deferred("ray")


@contextmanager
def open_executor(workers: int | None, address: str | None) -> Iterator[Executor]:
    """Ray starts with the first job, so a search with no expensive objective never waits for it."""
    if not workers and not address:
        yield map
        return
    if workers and address:
        raise InputError("--workers starts a Ray of its own and --ray-address joins one: give only one of them")
    if not find_spec("ray"):
        raise InputError("--workers and --ray-address need Ray: install archfront with its extra, archfront[ray]")
    executor = _Ray(workers, address)
    try:
        yield executor
    finally:
        if executor.started:
            ray.shutdown()


class _Ray:
    def __init__(self, workers: int | None, address: str | None) -> None:
        self.workers, self.address, self.started = workers, address, False

    def __call__(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
        if not (jobs := list(jobs)):
            return
        self._connect()
        gpus = int(ray.cluster_resources().get("GPU", 0) > 0)
        task = ray.remote(num_cpus=1, num_gpus=gpus, max_retries=RETRIES)(_call)
        shared = ray.put(function)
        for pending in [task.remote([shared], job) for job in jobs]:
            try:
                yield ray.get(pending)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from error
            except ray.exceptions.RayError as error:
                raise ChildProcessError(f"a job's worker died {RETRIES + 1} times: {error}") from error

    def _connect(self) -> None:
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        if self.workers:
            # Despite its name, this keeps Ray on the loopback interface on every system.
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        if not ray.is_initialized():
            own: dict[str, Any] = {"num_cpus": self.workers, "include_dashboard": False} if self.workers else {}
            try:
                # Even with the dashboard and usage statistics off, that server asks clouds' metadata addresses.
                with patch("ray._private.node.Node.start_api_server"):
                    ray.init(self.address or "local", logging_level=logging.ERROR, log_to_driver=False, **own)
            except (ConnectionError, ValueError) as error:
                raise InputError(f"cannot reach Ray at {self.address or 'this machine'}: {error}") from error
            self.started = True


def _call(wrapped: list[Any], job: Any) -> Any:
    """The reference comes in a list, or Ray would unpickle the function again for every job."""
    return _fetched(wrapped[0])(job)


@lru_cache(maxsize=1)
def _fetched(reference: Any) -> Callable[[Any], Any]:
    return ray.get(reference)
