"""Back ends by the name of their runtime, which is also that of its Python package."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from archfront.common.errors import unknown_name

if TYPE_CHECKING:
    from archfront.backends.backend import Backend

BACKENDS = {
    "onnxruntime": "archfront.backends.onnx_runtime:OnnxRuntime",
    "torch": "archfront.backends.torch_program:TorchProgram",
}


def find_backend(runtime: str) -> "Backend":
    if runtime not in BACKENDS:
        raise unknown_name("runtime", runtime, BACKENDS)
    return resolve_name(BACKENDS[runtime])()
