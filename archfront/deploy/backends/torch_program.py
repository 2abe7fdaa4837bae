"""The torch backend."""

import io
from contextlib import AbstractContextManager
from pathlib import Path

from archfront.common.precision import Precision
from archfront.common.versions import installed_version
from archfront.deploy.backends.backend import Backend, Files, LoadedNetwork, as_forward
from archfront.deploy.spec import NetworkSpec
from archfront.deploy.time_networks import Call


class TorchProgram(Backend):
    """Writes `torch.export` programs. Timing runs the module itself, on a CPU or a GPU."""

    format = "torch"
    suffixes = (".pt2",)
    precisions = ("float32",)
    timed_precisions = ("float32", "float16")
    default_provider = "cpu"

    def version(self) -> str:
        return installed_version("torch")

    def write(self, spec: NetworkSpec) -> Files:
        import torch

        program = torch.export.export(spec.module(), (torch.zeros(spec.batch_shape),))
        # Stack traces would give away the paths of this machine.
        for node in program.graph.nodes:
            node.meta.pop("stack_trace", None)
        torch.export.save(program, content := io.BytesIO())
        return {".pt2": content.getvalue()}

    def export(self, spec: NetworkSpec) -> tuple[Files, str]:
        return self.write(spec), "torch.export"

    def usage(self, file: str, precision: Precision) -> str:
        return (
            f"import torch\nnetwork = torch.export.load({file!r}).module()\n"
            "logits = network(torch.tensor(pixels).permute(2, 0, 1)[None].contiguous())[0].detach().numpy()"
        )

    def open(self, path: Path) -> LoadedNetwork:
        import torch

        program = torch.export.load(path)
        return LoadedNetwork(as_forward(program.module()), tuple(program.example_inputs[0][0].shape[1:]))

    def providers(self) -> list[str]:
        import torch

        return ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]

    def timed_call(self, spec: NetworkSpec, provider: str, threads: int) -> Call:
        import torch

        dtype = getattr(torch, spec.precision)
        module = spec.module().to(provider, dtype)
        images = torch.randn(*spec.batch_shape, device=provider, dtype=dtype)

        @torch.inference_mode()
        def call() -> None:
            module(images)
            if images.is_cuda:
                torch.cuda.synchronize()

        return call

    def timing(self, threads: int) -> AbstractContextManager[None]:
        from archfront.network.reproducibility import torch_threads

        return torch_threads(threads)
