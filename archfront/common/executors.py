"""Map a function over jobs, in this process or on Ray."""

import logging
import math
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from importlib.util import find_spec
from types import ModuleType
from typing import Any

from archfront.common.errors import InputError

Executor = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""A function like `map`, which yields results in the jobs' order."""

RETRIES = 3
APPLE_GPU = re.compile(r"accelerator_type:M\d(?!\d)")
"""Matches Ray's resource for an Apple GPU, which is ignored because jobs run only on CUDA or a CPU."""


@contextmanager
def open_executor(workers: int | None, address: str | None) -> Iterator[Executor]:
    """Yield an executor: `map`, a local Ray with `workers` cores, or the Ray cluster at `address`.

    Ray starts with the first job, so a search with no expensive objective never waits for it.
    """
    if not workers and not address:
        yield map
        return
    if workers and address:
        raise InputError("--workers starts a Ray of its own and --ray-address joins one: give only one of them")
    if not find_spec("ray"):
        raise InputError("--workers and --ray-address need Ray: install archfront with its extra, archfront[ray]")
    executor = _RayExecutor(workers, address)
    try:
        yield executor
    finally:
        executor.close()


class _RayExecutor:
    """An executor that runs each job as a Ray task, and connects on first use."""

    def __init__(self, workers: int | None, address: str | None) -> None:
        self.workers, self.address, self.started = workers, address, False

    def __call__(self, function: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
        jobs = list(jobs)
        if not jobs:
            return
        ray = self._connect()
        cores, gpus = job_resources([node["Resources"] for node in ray.nodes() if node["Alive"]], len(jobs))
        task = ray.remote(num_cpus=cores, num_gpus=gpus, max_retries=RETRIES)(_run_job)
        shared = ray.put(function)
        for pending in [task.remote([shared], job, cores) for job in jobs]:
            try:
                yield ray.get(pending)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from error
            except ray.exceptions.RayError as error:
                raise ChildProcessError(f"a job's worker died {RETRIES + 1} times: {error}") from error

    def close(self) -> None:
        if self.started:
            import ray

            ray.shutdown()

    def _connect(self) -> ModuleType:
        """Start or join a cluster if none is connected, and return the `ray` module."""
        from unittest import mock

        # Set before the import, when Ray reads some of its settings.
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        if self.workers:
            # Despite its name, this keeps Ray on the loopback interface on every system.
            os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
        import ray

        if not ray.is_initialized():
            options: dict[str, Any] = {"num_cpus": self.workers, "include_dashboard": False} if self.workers else {}
            try:
                # Even with the dashboard and usage statistics off, that server queries cloud metadata addresses.
                with mock.patch("ray._private.node.Node.start_api_server"):
                    ray.init(self.address or "local", logging_level=logging.ERROR, log_to_driver=False, **options)
            except (ConnectionError, ValueError) as error:
                raise InputError(f"cannot reach Ray at {self.address or 'this machine'}: {error}") from error
            self.started = True
        return ray


def job_resources(nodes: list[dict[str, float]], jobs: int) -> tuple[int, float]:
    """Return the cores and the fraction of a GPU for each job, so that as many as possible run at once."""
    nodes = [node for node in nodes if node.get("CPU", 0) >= 1]
    with_gpus = [node for node in nodes if node.get("GPU") and not any(map(APPLE_GPU.match, node))]
    nodes = with_gpus or nodes
    if not nodes:
        return 1, 0
    cores = [int(node["CPU"]) for node in nodes]
    cores_per_job = max(1, min(cores) // math.ceil(jobs / len(nodes)))
    if not with_gpus:
        return cores_per_job, 0
    at_once = min(jobs, sum(cores))
    return cores_per_job, 1 / math.ceil(at_once / sum(node["GPU"] for node in nodes))


def _run_job(wrapped: list[Any], job: Any, cores: int) -> Any:
    """Run one job in a Ray worker.

    The function's reference is wrapped in a list, or Ray would unpickle the function again for every job.
    """
    function = _fetch_function(wrapped[0])
    # torch keeps the thread count of the job that loaded it, and a worker serves jobs of any size.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(cores)
    return function(job)


@lru_cache(maxsize=1)
def _fetch_function(reference: Any) -> Callable[[Any], Any]:
    import ray

    return ray.get(reference)


def usable_cores() -> int:
    """Return the number of cores allowed by the affinity mask, a container's quota and a Slurm allocation."""
    import joblib

    cores = joblib.cpu_count()
    # Slurm binds a job to its cores only if the cluster is configured to, so the affinity mask is not enough.
    granted = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE")
    return min(cores, int(granted)) if granted else cores
