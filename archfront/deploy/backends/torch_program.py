"""`torch.export` programs. Timing runs the module itself, on a CPU or a GPU."""

import io
from contextlib import AbstractContextManager
from pathlib import Path

from archfront.common import repeatable
from archfront.common.deferred import deferred
from archfront.common.errors import InputError, unknown_name
from archfront.common.versions import installed_version
from archfront.deploy.backends.backend import Backend, Files, Loaded, as_forward
from archfront.deploy.backends.blueprint import Blueprint
from archfront.deploy.backends.model import Model
from archfront.deploy.backends.runtime import Precision, Runtime
from archfront.deploy.backends.time_networks import Call

torch = deferred("torch")


class TorchProgram(Backend):
    format = "torch"
    suffixes = (".pt2",)
    precisions = ("float32",)
    default_provider = "cpu"

    def version(self) -> str:
        return installed_version("torch")

    def write(self, model: Model) -> Files:
        program = torch.export.export(model.module.eval(), (torch.zeros(model.input_sizes),))
        # Stack traces would give away the paths of this machine.
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)
        torch.export.save(program, content := io.BytesIO())
        return {".pt2": content.getvalue()}

    def export(self, model: Model) -> tuple[Files, str]:
        return self.write(model), "torch.export"

    def usage(self, file: str, precision: Precision) -> str:
        return (
            f"import torch\nnetwork = torch.export.load({file!r}).module()\n"
            "logits = network(torch.tensor(pixels).permute(2, 0, 1)[None].contiguous())[0].detach().numpy()"
        )

    def open(self, path: Path) -> Loaded:
        program = torch.export.load(path)
        return Loaded(as_forward(program.module()), tuple(program.example_inputs[0][0].shape[1:]))

    def check(self, runtime: Runtime) -> None:
        if runtime.provider not in (available := ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]):
            raise unknown_name("torch device", runtime.provider, available)
        if runtime.precision == "int8":
            raise InputError("torch is timed in float32 or float16, not int8")

    def timed_call(self, blueprint: Blueprint, runtime: Runtime) -> Call:
        self.check(runtime)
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
        return repeatable.torch_threads(runtime.threads or 1)
