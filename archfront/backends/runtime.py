"""How networks are run when they are timed on this machine."""

import hashlib
import os
import platform
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict, Field

from archfront.common.errors import InputError, unknown_name

if TYPE_CHECKING:
    from torch import nn

    from archfront.backends.time_networks import Run

Precision = Literal["float32", "float16", "int8"]
BYTES: dict[Precision, int] = {"float32": 4, "float16": 2, "int8": 1}


class Runtime(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str = "onnxruntime"
    provider: str = "CPUExecutionProvider"
    """An execution provider of ONNX Runtime, or a device of torch."""
    precision: Precision = "float32"
    threads: int | None = Field(default=1, ge=1)
    batch: int | None = Field(default=1, ge=1)

    def __str__(self) -> str:
        threads = self.threads and f"{self.threads} thread{'s' * (self.threads > 1)}"
        parts = [f"{self.name} {self.provider}".strip(), self.precision, threads, self.batch and f"batch {self.batch}"]
        return ", ".join(str(part) for part in parts if part)

    def prepare(self, module: "nn.Module", shape: Sequence[int]) -> "Run":
        """A function that runs the module once, and returns when it has finished."""
        if self.name == "onnxruntime":
            return self._prepare_onnx(module, shape)
        if self.name == "torch":
            return self._prepare_torch(module, shape)
        raise unknown_name("runtime", self.name, ["onnxruntime", "torch"])

    def _prepare_onnx(self, module: "nn.Module", shape: Sequence[int]) -> "Run":
        import onnxruntime

        from archfront.backends.onnx_files import to_onnx
        from archfront.backends.time_networks import onnx_run

        if self.provider not in (available := onnxruntime.get_available_providers()):
            raise unknown_name("execution provider", self.provider, available)
        if self.precision != "float32":
            raise InputError(f"ONNX Runtime is timed in float32; for {self.precision}, time a kit's files yourself")
        return onnx_run(to_onnx(module, shape, self.batch or 1), self.provider, self.threads or 1)

    def _prepare_torch(self, module: "nn.Module", shape: Sequence[int]) -> "Run":
        import torch

        if self.provider not in (available := ["cpu", *["cuda"] * torch.cuda.is_available()]):
            raise unknown_name("torch device", self.provider, available)
        if self.precision == "int8":
            raise InputError("torch is timed in float32 or float16, not int8")
        torch.set_num_threads(self.threads or 1)
        dtype = getattr(torch, self.precision)
        module = module.eval().to(self.provider, dtype)
        images = torch.randn(self.batch or 1, *shape, device=self.provider, dtype=dtype)

        @torch.inference_mode()
        def run() -> None:
            module(images)
            if images.is_cuda:
                torch.cuda.synchronize()

        return run

    def device(self) -> str:
        """The name of the processor that this runtime uses here."""
        if "cuda" in self.provider.lower() or "tensorrt" in self.provider.lower():
            import torch

            return torch.cuda.get_device_name()
        return processor_name()

    def fingerprint(self) -> str:
        """Equal for two timings only if they come from the same kind of machine and the same runtime."""
        if self.name not in ("onnxruntime", "torch"):
            return ""
        parts = [processor_name(), os.cpu_count(), platform.system(), version(self.name), str(self)]
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


@cache
def processor_name() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True).strip()
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return names[0] if names else platform.processor() or platform.machine()
