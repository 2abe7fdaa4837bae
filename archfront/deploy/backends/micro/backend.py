"""The backend of LiteRT for Microcontrollers."""

import re
import subprocess
import sys
from collections.abc import Iterable, Sequence
from math import ceil
from pathlib import Path
from typing import Any

from archfront.common.errors import InputError
from archfront.common.precision import Precision
from archfront.deploy.backends.backend import Files
from archfront.deploy.backends.litert.backend import LiteRt
from archfront.deploy.spec import NetworkSpec
from archfront.network import layers
from archfront.network.layout import Layout

GROWTH, MOST_TRIES = 1.01, 200

_USAGE = """import tflite_micro
network = tflite_micro.runtime.Interpreter.from_file({file!r}, arena_size=2**28)
{rounding}network.set_input(pixels[None].astype(network.get_input_details(0)["dtype"]), 0)
network.invoke()
logits = network.get_output(0)[0].astype("float32"){scaling}"""
_ROUNDING = """given = network.get_input_details(0)["quantization_parameters"]
found = network.get_output_details(0)["quantization_parameters"]
pixels = np.clip(np.rint(pixels / given["scales"]) + given["zero_points"], -128, 127)
"""
_SCALING = '\nlogits = (logits - found["zero_points"]) * found["scales"]'


class Micro(LiteRt):
    """Writes LiteRT's files, and C++ sources that run them. Here they run in the interpreter's reference kernels."""

    format = "micro"
    stem = "model.micro"
    default_precision = "int8"
    default_provider = "reference"
    packages = ("tflite_micro", "ai_edge_litert")
    runner = "archfront.deploy.backends.micro.runner"
    is_for_microcontrollers = True
    quicker_runtime = "litert"
    prefers_converter = False
    """It would add transposes, which `ram` does not count."""

    def require_layers(self, layouts: Iterable[Layout]) -> None:
        blocks = (block for layout in layouts for step in layout.steps for block in step.options if block)
        for layer in (layer for block in blocks for layer, _ in block.layers):
            if layer == layers.Act("gelu") or isinstance(layer, layers.Module):
                what = "torch modules of their own" if isinstance(layer, layers.Module) else "GELU"
                raise InputError(f"LiteRT for Microcontrollers cannot run networks with {what}")

    def write(self, spec: NetworkSpec) -> Files:
        self.require_layers([spec.layout])
        return super().write(spec)

    def usage(self, file: str, precision: Precision) -> str:
        is_int8 = precision == "int8"
        return _USAGE.format(file=file, rounding=_ROUNDING if is_int8 else "", scaling=_SCALING if is_int8 else "")

    def benchmark(self, file: str, shape: Sequence[int]) -> None:
        return None

    def interface(self, path: Path, shape: Sequence[int], classes: int) -> dict[str, Any]:
        arena = self.arena_bytes({".tflite": path.read_bytes()})
        return LiteRt().interface(path, shape, classes) | {"arena_bytes": arena}

    def arena_bytes(self, files: Files) -> int:
        """Allocate and run the file in the arena that the interpreter says it used, or else in a larger one.

        Allocating takes room too, which the interpreter does not count.
        """
        with self.on_disk(files) as path:
            ample = _run_in_arena(path)
            if ample.returncode or not (used := re.search(r"Arena allocation total (\d+)", ample.stderr)):
                raise InputError(f"LiteRT for Microcontrollers cannot run the network: {ample.stderr.strip()[-400:]}")
            sizes = (16 * ceil(int(used[1]) * GROWTH**tries / 16) for tries in range(MOST_TRIES))
            return next(size for size in sizes if not _run_in_arena(path, size).returncode)

    def sources(self, files: Files, card: dict[str, Any], labels: Sequence[str]) -> dict[str, str]:
        from archfront.deploy.backends.micro.sources import cpp_sources

        return cpp_sources(files[".tflite"], card, labels)


def _run_in_arena(path: Path, *size: int) -> subprocess.CompletedProcess[str]:
    # The interpreter reports only on its standard error, and may crash in an arena that is too small.
    command = [sys.executable, "-P", Path(__file__).with_name("runner.py"), path, *size]
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
