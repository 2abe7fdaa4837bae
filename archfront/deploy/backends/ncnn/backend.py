"""The ncnn backend."""

import re
import subprocess
import tempfile
import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from archfront.common.errors import InputError
from archfront.common.precision import Precision
from archfront.deploy.backends.backend import Backend, Files
from archfront.deploy.backends.ncnn.writer import graph_as_ncnn, input_quant, input_sizes
from archfront.deploy.graph import Graph
from archfront.deploy.spec import NetworkSpec

_USAGE = """import ncnn
network = ncnn.Net()
network.opt.use_fp16_storage = network.opt.use_fp16_packed = network.opt.use_fp16_arithmetic = False
network.load_param({file!r})
network.load_model({weights!r})
planes = np.ascontiguousarray(pixels.transpose(2, 0, 1))
with network.create_extractor() as extractor:
    extractor.input("in0", ncnn.Mat(planes).clone())
    logits = np.array(extractor.extract("out0")[1])"""


class Ncnn(Backend):
    """Writes `.param` and `.bin` files.

    Float exports go through pnnx. ncnn's int8 tools are not packaged, so int8 files are always written directly.
    """

    format = "ncnn"
    suffixes = (".param", ".bin")
    stem = "model.ncnn"
    default_provider = "CPU"
    packages = ("ncnn",)
    runner = "archfront.deploy.backends.ncnn.runner"

    def write(self, spec: NetworkSpec) -> Files:
        if spec.batch > 1:
            raise InputError("ncnn runs one image at a time, so --batch must be 1")
        if spec.layout.has_custom_layers:
            return self._run_pnnx(spec)
        if spec.precision != "int8" or spec.images is None:
            return self._files(spec.graph)
        from archfront.deploy.int8.calibration import Arithmetic, calibrated

        arithmetic = Arithmetic(lambda graph: self.load(self._files(graph)), input_quant)
        return self._files(calibrated(spec.float_graph(), spec.images, arithmetic))

    def _files(self, graph: Graph) -> Files:
        return dict(zip(self.suffixes, graph_as_ncnn(graph), strict=True))

    def export(self, spec: NetworkSpec) -> tuple[Files, str]:
        return super().export(spec) if spec.precision == "int8" else (self._run_pnnx(spec), "pnnx")

    def usage(self, file: str, precision: Precision) -> str:
        return _USAGE.format(file=file, weights=file.removesuffix(".param") + ".bin")

    def benchmark(self, file: str, shape: Sequence[int]) -> str:
        # The numbers mean: 100 runs, 1 thread, all cores, no GPU, no pause to cool down.
        return f"benchncnn 100 1 0 -1 0 param={file} 'shape=[{','.join(map(str, reversed(shape)))}]'"

    def interface(self, path: Path, shape: Sequence[int], classes: int) -> dict[str, Any]:
        return {
            "layout": "CHW",
            "input": {"name": "in0", "type": "float32", "shape": list(shape)},
            "output": {"name": "out0", "shape": [classes]},
        }

    def _run_pnnx(self, spec: NetworkSpec) -> Files:
        if spec.precision == "int8":
            raise InputError("a network with torch modules of its own cannot be written for ncnn in int8")
        if not find_spec("pnnx"):
            raise self.missing("pnnx")
        import pnnx
        import torch

        # Tracing warns that TorchScript is deprecated.
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            traced = torch.jit.trace(spec.module(), torch.zeros(spec.batch_shape), check_trace=False)
            # torch's own writer aborts the process if the disk is full.
            Path(folder, "model.pt").write_bytes(traced.save_to_buffer())
            command = [pnnx.EXEC_PATH, "model.pt", f"inputshape=[{','.join(map(str, spec.batch_shape))}]", "fp16=0"]
            finished = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
            if finished.returncode:
                raise InputError(f"pnnx could not convert the network: {finished.stderr.strip()[-400:]}")
            text, weights = Path(folder, "model.ncnn.param").read_text(), Path(folder, "model.ncnn.bin").read_bytes()
        if unknown := re.search(r"^((?:\w+\.|\w+::)\S+) ", text, re.MULTILINE):
            raise InputError(f"ncnn has no layer for {unknown[1]}")
        sized = re.sub(r"^Input .*", rf"\g<0> {input_sizes(spec.batch_shape[1:])}", text, count=1, flags=re.MULTILINE)
        return {".param": sized.encode(), ".bin": weights}
