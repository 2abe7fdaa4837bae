"""Map a function over jobs: in this process, or on Ray."""

import logging
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from typing import Any

from archfront.common.deferred import deferred
from archfront.common.errors import InputError

Executor = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""Like `map`: it yields results in the jobs' order."""

RETRIES = 3
APPLE_GPU = re.compile(r"accelerator_type:M\d(?!\d)")
"""Ray counts Apple's GPU, and jobs compute only on CUDA or a CPU."""

mock = deferred("unittest.mock")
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
        cores, gpus = job_share([node["Resources"] for node in ray.nodes() if node["Alive"]], len(jobs))
        task = ray.remote(num_cpus=cores, num_gpus=gpus, max_retries=RETRIES)(_call)
        shared = ray.put(function)
        for pending in [task.remote([shared], job, cores) for job in jobs]:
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
                with mock.patch("ray._private.node.Node.start_api_server"):
                    ray.init(self.address or "local", logging_level=logging.ERROR, log_to_driver=False, **own)
            except (ConnectionError, ValueError) as error:
                raise InputError(f"cannot reach Ray at {self.address or 'this machine'}: {error}") from error
            self.started = True


def job_share(nodes: list[dict[str, float]], jobs: int) -> tuple[int, float]:
    """The cores, and the part of a GPU, that each job asks for, so that as many as possible run at once."""
    nodes = [node for node in nodes if node.get("CPU", 0) >= 1]
    with_gpus = [node for node in nodes if node.get("GPU") and not any(map(APPLE_GPU.match, node))]
    if not (nodes := with_gpus or nodes):
        return 1, 0
    cores = [int(node["CPU"]) for node in nodes]
    own_cores = max(1, min(cores) // math.ceil(jobs / len(nodes)))
    if not with_gpus:
        return own_cores, 0
    at_once = min(jobs, sum(cores))
    return own_cores, 1 / math.ceil(at_once / sum(node["GPU"] for node in nodes))


def _call(wrapped: list[Any], job: Any, cores: int) -> Any:
    """The reference comes in a list, or Ray would unpickle the function again for every job."""
    function = _fetched(wrapped[0])
    # torch keeps the thread count of the job that loaded it, and a worker serves jobs of any size.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(cores)
    return function(job)


@lru_cache(maxsize=1)
def _fetched(reference: Any) -> Callable[[Any], Any]:
    return ray.get(reference)
