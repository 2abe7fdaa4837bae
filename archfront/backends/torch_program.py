"""`torch.export` programs. Timing runs the module itself, on a CPU or a GPU."""

import io
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import ClassVar

import torch
from torch import nn

from archfront.backends.backend import Backend, Forward, Pixels, as_forward
from archfront.backends.blueprint import Blueprint
from archfront.backends.runtime import Precision, Runtime
from archfront.backends.time_networks import Call
from archfront.common.errors import InputError, unknown_name
from archfront.common.repeatable import torch_threads


class TorchProgram(Backend):
    format = "torch"
    files: ClassVar[dict[Precision, str]] = {"float32": "model.pt2"}
    default_provider = "cpu"

    def write(
        self, module: nn.Module, shape: Sequence[int], precision: Precision = "float32", images: Iterable[Pixels] = ()
    ) -> bytes:
        torch.export.save(torch.export.export(module.eval(), (torch.zeros(1, *shape),)), content := io.BytesIO())
        return content.getvalue()

    def load(self, content: bytes) -> Forward:
        return as_forward(torch.export.load(io.BytesIO(content)).module())

    def timed_call(self, blueprint: Blueprint, runtime: Runtime) -> Call:
        if runtime.provider not in (available := ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]):
            raise unknown_name("torch device", runtime.provider, available)
        if runtime.precision == "int8":
            raise InputError("torch is timed in float32 or float16, not int8")
        dtype = getattr(torch, runtime.precision)
        module = blueprint.module().to(runtime.provider, dtype)
        images = torch.randn(runtime.batch or 1, *blueprint.input_shape, device=runtime.provider, dtype=dtype)

        @torch.inference_mode()
        def call() -> None:
            module(images)
            if images.is_cuda:
                torch.cuda.synchronize()

        return call

    def timing(self, runtime: Runtime) -> AbstractContextManager[None]:
        return torch_threads(runtime.threads or 1)
