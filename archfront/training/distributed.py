"""The torch device of this process, and its rank among the processes that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed

from archfront.common.errors import InputError
from archfront.common.executors import usable_cores
from archfront.network.reproducibility import torch_threads


def device() -> torch.device:
    """Return this process's GPU if there is one, and otherwise the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


def uses_mixed_precision() -> bool:
    """Tell whether training uses mixed precision, which it does only on a GPU."""
    return device().type == "cuda"


@contextmanager
def within_usable_cores() -> Iterator[None]:
    """Limit torch's threads to the cores that a container or Slurm grants. By default torch uses them all."""
    with torch_threads(min(torch.get_num_threads(), usable_cores())):
        yield


def rank() -> int:
    """Return this process's number under torchrun; 0 without it."""
    return distributed.get_rank() if _is_distributed() else 0


def world_size() -> int:
    """Return how many processes train together."""
    return distributed.get_world_size() if _is_distributed() else 1


def processes_on_this_machine() -> int:
    """Return how many of the training processes share this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


def total(tensor: torch.Tensor) -> torch.Tensor:
    """Sum a tensor over all processes, in place, and return it."""
    if _is_distributed():
        distributed.all_reduce(tensor)
    return tensor


@contextmanager
def process_group() -> Iterator[None]:
    """Join `torchrun`'s process group, if there are other processes."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield
        return
    on_gpu = device().type == "cuda"
    if on_gpu:
        if (processes := processes_on_this_machine()) > (gpus := torch.cuda.device_count()):
            raise InputError(
                f"each process needs a GPU of its own, and this machine has {gpus} for {processes}: "
                "start fewer, or set CUDA_VISIBLE_DEVICES to nothing to train on the CPU"
            )
        torch.cuda.set_device(device())
    distributed.init_process_group("nccl" if on_gpu else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def _is_distributed() -> bool:
    return distributed.is_available() and distributed.is_initialized()
