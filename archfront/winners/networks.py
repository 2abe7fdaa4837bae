"""Read a run's networks, with their trained weights if it has them, and keep their int8 files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import safetensors.numpy

from archfront.common.errors import InputError
from archfront.common.files import write_file
from archfront.deploy.backends.backend import Files
from archfront.deploy.backends.catalogue import find_backend
from archfront.deploy.spec import NetworkSpec, untrained
from archfront.spaces.space import Space
from archfront.store.run import StoredRun, weights_name
from archfront.training.weight_files import read_tensors

if TYPE_CHECKING:
    from archfront.network.module import Network


def space_for(run: StoredRun, space: Space, arch: str) -> Space:
    """Return the space with the number of classes that a network was trained on, which may differ from the search's."""
    trained = run.results.trained.get(arch)
    return replace(space, classes=len(trained.classes)) if trained else space


def stored_spec(run: StoredRun, space: Space, arch: str) -> NetworkSpec:
    """Return a run's network as backends take it: with its trained weights, or else random ones from the run's seed."""
    genes = np.array(space.parse(arch))
    spec = untrained(space_for(run, space, arch).layout(genes), genes, run.config.seed)
    if arch not in run.results.trained:
        return spec
    return replace(spec, tensors=read_tensors(run.weights_file(arch), like=spec.tensors))


def stored_network(run: StoredRun, space: Space, arch: str) -> "Network":
    """Return a run's network as a torch module."""
    return stored_spec(run, space, arch).module()


def store_int8(run: StoredRun, arch: str, by_runtime: Mapping[str, Files]) -> None:
    """Keep a network's int8 files in the run, so that an export is the file that was scored and needs no images."""
    tensors = {
        f"{runtime} {suffix}": np.frombuffer(content, dtype=np.uint8)
        for runtime, files in by_runtime.items()
        for suffix, content in files.items()
    }
    write_file(run.output(weights_name(_int8_key(arch))), safetensors.numpy.save(tensors))


def stored_int8(run: StoredRun, arch: str, runtimes: Sequence[str]) -> dict[str, Files]:
    """Return the files that `store_int8` kept, for each of `runtimes`."""
    path = run.weights_file(_int8_key(arch))
    try:
        tensors = safetensors.numpy.load_file(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise InputError(
            f"the int8 files in {path} are missing or damaged ({error}); train the network again"
        ) from error
    by_runtime: dict[str, Files] = {runtime: {} for runtime in runtimes}
    for name, tensor in tensors.items():
        runtime, suffix = name.split(" ", 1)
        if runtime in by_runtime and suffix in find_backend(runtime).suffixes:
            by_runtime[runtime][suffix] = tensor.tobytes()
    return by_runtime


def _int8_key(arch: str) -> str:
    return f"{arch} in int8"
