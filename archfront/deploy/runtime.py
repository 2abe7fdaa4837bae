"""A `Runtime`: a backend with the settings under which networks are timed in it."""

import os
import platform
import subprocess
import sys
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from archfront.common.errors import InputError, unknown_name
from archfront.common.files import digest
from archfront.common.precision import Precision
from archfront.deploy.backends.catalogue import BACKENDS, DEFAULT_BACKEND, find_backend
from archfront.deploy.spec import NetworkSpec
from archfront.deploy.time_networks import CPU, Call

BYTES: dict[Precision, int] = {"float32": 4, "float16": 2, "int8": 1}
GPU_PROVIDERS = ("cuda", "tensorrt", "rocm", "migraphx", "dml", "webgpu")
UNNAMED_GPU = "a GPU that torch cannot name"


class Runtime(BaseModel):
    """The conditions of a timing, as device profiles and runs store them. None means that a value is not known."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = DEFAULT_BACKEND
    """A backend's name or, for timings from another device, whatever their table's `runtime` column says."""
    provider: str = CPU
    """An execution provider of ONNX Runtime, or a device of another runtime."""
    precision: Precision = "float32"
    threads: int | None = Field(default=1, ge=1)
    batch: int | None = Field(default=1, ge=1)

    @property
    def backend_name(self) -> str | None:
        """The backend that `name` refers to, or None if archfront has no such backend.

        A kit's script fills in the `runtime` column as `NAME VERSION PROVIDER`, and profiles store that as `name`.
        """
        first_word = self.name.partition(" ")[0]
        return first_word if first_word in BACKENDS else None

    @property
    def description(self) -> str:
        """The settings as cards and messages show them."""
        parts = [f"{self.name} {self.provider}".strip(), self.precision]
        if self.threads:
            parts.append(f"{self.threads} {'threads' if self.threads > 1 else 'thread'}")
        if self.batch:
            parts.append(f"batch {self.batch}")
        return ", ".join(parts)

    @property
    def key(self) -> str:
        """The settings as they enter a fingerprint. Fingerprints are stored, so this spelling must not change."""
        threads = f", {self.threads} thread{'s' if self.threads > 1 else ''}" if self.threads else ""
        batch = f", batch {self.batch}" if self.batch else ""
        return f"{self.name} {self.provider}".strip() + f", {self.precision}{threads}{batch}"

    @property
    def uses_gpu(self) -> bool:
        """Whether the provider runs networks on a GPU."""
        return any(name in self.provider.lower() for name in GPU_PROVIDERS)

    def device(self) -> str:
        """Return the name of the processor that this runtime uses on this machine."""
        if not self.uses_gpu:
            return processor_name()
        import torch

        return torch.cuda.get_device_name() if torch.cuda.is_available() else UNNAMED_GPU

    def fingerprint(self) -> str:
        """Return a digest of this machine's kind, the backend's version and these settings; empty if one is unknown."""
        if self.name not in BACKENDS or self.device() == UNNAMED_GPU:
            return ""
        machine = f"{processor_name()!r}, {os.cpu_count()}, '{platform.system()}'"
        if self.uses_gpu:
            machine += f", {self.device()!r}"
        try:
            version = find_backend(self.name).version()
        except InputError:
            return ""
        return digest(f"[{machine}, '{version}', '{self.key}']")

    def check(self) -> None:
        """Raise InputError unless networks can be timed with these settings on this machine."""
        backend = find_backend(self.name)
        if not backend.can_run:
            raise InputError(f"{self.name} cannot run on this machine, so it cannot be timed here")
        if not backend.timed_precisions:
            raise InputError(f"{self.name} is only a format of `export`, and cannot be timed")
        if self.provider not in (available := backend.providers()):
            raise unknown_name(f"provider of {self.name}", self.provider, available)
        if self.precision not in backend.timed_precisions:
            raise InputError(f"{self.name} is timed in {' or '.join(backend.timed_precisions)}, not {self.precision}")

    def timed_call(self, spec: NetworkSpec) -> Call:
        """Return a function that runs the network once with these settings. Call it within `timing()`."""
        self.check()
        spec = replace(spec, precision=self.precision, batch=self.batch or 1)
        return find_backend(self.name).timed_call(spec, self.provider, self.threads or 1)

    def timing(self) -> AbstractContextManager[None]:
        """Return a context that applies the process-wide settings that timed calls need."""
        return find_backend(self.name).timing(self.threads or 1)


@cache
def processor_name() -> str:
    """Return the model name of this machine's CPU."""
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def local_runtime(name: str | None, precision: Precision | None) -> Runtime:
    """Return the checked settings in which this machine times a search with `--runtime` and `--precision`.

    Only torch computes in float16 on a CPU, so the other backends time float32 instead.
    """
    name = name or DEFAULT_BACKEND
    backend = find_backend(name)
    precision = precision or backend.default_precision
    if precision == "float16" and precision not in backend.timed_precisions:
        precision = "float32"
    runtime = Runtime(name=name, provider=backend.default_provider, precision=precision)
    runtime.check()
    return runtime
