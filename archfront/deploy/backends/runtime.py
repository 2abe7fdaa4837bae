"""How networks are run when they are timed on this machine."""

import os
import platform
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from archfront.common.deferred import deferred
from archfront.common.errors import InputError
from archfront.common.files import digest
from archfront.deploy.backends.catalogue import BACKENDS, find_backend

torch = deferred("torch")

Precision = Literal["float32", "float16", "int8"]
BYTES: dict[Precision, int] = {"float32": 4, "float16": 2, "int8": 1}
GPU_PROVIDERS = ("cuda", "tensorrt", "rocm", "migraphx", "dml", "webgpu")
UNNAMED_GPU = "a GPU that torch cannot name"


class Runtime(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = "onnxruntime"
    provider: str = "CPUExecutionProvider"
    """An execution provider of ONNX Runtime, or a device of another runtime."""
    precision: Precision = "float32"
    threads: int | None = Field(default=1, ge=1)
    batch: int | None = Field(default=1, ge=1)

    @property
    def description(self) -> str:
        """Cards show it and fingerprints are made of it, so its spelling must not change."""
        threads = self.threads and f"{self.threads} {'threads' if self.threads > 1 else 'thread'}"
        parts = [f"{self.name} {self.provider}".strip(), self.precision, threads, self.batch and f"batch {self.batch}"]
        return ", ".join(str(part) for part in parts if part)

    @property
    def uses_gpu(self) -> bool:
        return any(name in self.provider.lower() for name in GPU_PROVIDERS)

    def device(self) -> str:
        """The name of the processor that this runtime uses here."""
        if not self.uses_gpu:
            return processor_name()
        return torch.cuda.get_device_name() if torch.cuda.is_available() else UNNAMED_GPU

    def fingerprint(self) -> str:
        """Equal for two timings only if they come from the same kind of machine and the same runtime."""
        if self.name not in BACKENDS or self.device() == UNNAMED_GPU:
            return ""
        machine = f"{processor_name()!r}, {os.cpu_count()}, '{platform.system()}'"
        if self.uses_gpu:
            machine += f", {self.device()!r}"
        try:
            version = find_backend(self.name).version()
        except InputError:
            return ""
        return digest(f"[{machine}, '{version}', '{self.description}']")


@cache
def processor_name() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()


def local_runtime(name: str | None, precision: Precision | None) -> Runtime:
    """How this machine times a search. Only torch computes in float16 on a CPU, so for others that is float32."""
    backend = find_backend(name := name or Runtime().name)
    chosen = "float32" if precision is None or (precision == "float16" and name != "torch") else precision
    backend.check(runtime := Runtime(name=name, provider=backend.default_provider, precision=chosen))
    return runtime
