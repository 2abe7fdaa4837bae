"""The LiteRT backend."""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from archfront.common.errors import InputError
from archfront.common.precision import Precision
from archfront.deploy.backends.backend import Backend, Files
from archfront.deploy.backends.torch_program import TorchProgram
from archfront.deploy.spec import NetworkSpec

CONVERTER = "litert-torch"
CALIBRATION_IMAGES = 128
INSTALL = "pip install '.[litert-torch]' in archfront's folder, or `make install` there"

_USAGE = """from ai_edge_litert.interpreter import Interpreter
network = Interpreter(model_path={file!r})
network.allocate_tensors()
given, found = network.get_input_details()[0], network.get_output_details()[0]
{rounding}network.set_tensor(given["index"], pixels[None].astype(given["dtype"]))
network.invoke()
logits = network.get_tensor(found["index"])[0]"""
_ROUNDING = """scale, zero = given["quantization"]
pixels = np.clip(np.rint(pixels / scale) + zero, -128, 127)
"""


class LiteRt(Backend):
    """Writes `.tflite` files that take NHWC images. At int8 they are integer-only, as microcontrollers require."""

    format = "litert"
    suffixes = (".tflite",)
    default_provider = "XNNPACK"
    packages = ("ai_edge_litert", "ai_edge_litert.interpreter")
    runner = "archfront.deploy.backends.litert.runner"
    prefers_converter = True
    """Whether an export goes through litert-torch where it can."""

    def write(self, spec: NetworkSpec) -> Files:
        if not spec.layout.has_custom_layers:
            from archfront.deploy.backends.litert.writer import graph_as_tflite

            return {".tflite": graph_as_tflite(spec.graph, spec.batch)}
        if not (python := converter_python()):
            raise InputError(f"a network with torch modules of its own needs {CONVERTER}: {INSTALL}")
        return _run_converter(python, spec)

    def export(self, spec: NetworkSpec) -> tuple[Files, str]:
        """Convert float networks with litert-torch, if it is installed, but write int8 ones directly.

        Its quantiser gives all channels of an activation one range, which ruins a MobileNetV3.
        """
        python = converter_python() if self.prefers_converter else None
        if python and (spec.precision != "int8" or spec.layout.has_custom_layers):
            return _run_converter(python, spec), CONVERTER
        return super().export(spec)

    def usage(self, file: str, precision: Precision) -> str:
        return _USAGE.format(file=file, rounding=_ROUNDING if precision == "int8" else "")

    def benchmark(self, file: str, shape: Sequence[int]) -> str | None:
        return f"benchmark_model --graph={file} --num_threads=1"

    def interface(self, path: Path, shape: Sequence[int], classes: int) -> dict[str, Any]:
        network = self._runner().Network(str(path))
        return {"layout": "NHWC", "input": _tensor_facts(network.input), "output": _tensor_facts(network.output)}


def converter_python() -> str | None:
    """Return a Python that has litert-torch: this one, or that of the separate environment inside this one."""
    if find_spec("litert_torch"):
        return sys.executable
    separate = Path(sys.prefix, CONVERTER, Path(sys.executable).parent.name, Path(sys.executable).name)
    return str(separate) if separate.exists() else None


def _run_converter(python: str, spec: NetworkSpec) -> Files:
    with TorchProgram().on_disk(TorchProgram().write(spec)) as program, tempfile.TemporaryDirectory() as folder:
        target, images = Path(folder, "model.tflite"), Path(folder, "images.npy")
        command = [python, "-P", Path(__file__).with_name("convert.py"), program, target]
        if spec.precision == "int8":
            np.save(images, spec.calibration_batches(CALIBRATION_IMAGES))
            command.append(images)
        finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
        if finished.returncode:
            raise InputError(f"{CONVERTER} could not convert the network: {finished.stderr.strip()[-400:]}")
        return {".tflite": target.read_bytes()}


def _tensor_facts(tensor: dict[str, Any]) -> dict[str, Any]:
    scale, zero = tensor["quantization"]
    facts = {"name": tensor["name"], "type": np.dtype(tensor["dtype"]).name, "shape": tensor["shape"].tolist()}
    return facts | ({"scale": scale, "zero_point": zero} if scale else {})
