"""The registry of backends, by the name that `--runtime` takes."""

from pkgutil import resolve_name

from archfront.common.errors import unknown_name
from archfront.deploy.backends.backend import Backend

DEFAULT_BACKEND = "onnxruntime"
BACKENDS = {
    "onnxruntime": "archfront.deploy.backends.onnx_runtime:OnnxRuntime",
    "torch": "archfront.deploy.backends.torch_program:TorchProgram",
    "litert": "archfront.deploy.backends.litert.backend:LiteRt",
    "micro": "archfront.deploy.backends.micro.backend:Micro",
    "mediapipe": "archfront.deploy.backends.litert.mediapipe:MediaPipe",
    "openvino": "archfront.deploy.backends.openvino.backend:OpenVino",
    "ncnn": "archfront.deploy.backends.ncnn.backend:Ncnn",
    "coreml": "archfront.deploy.backends.core_ml:CoreMl",
}


def find_backend(runtime: str) -> Backend:
    """Return a backend that is ready to use. If its extra is missing, the error says how to install it."""
    if runtime not in BACKENDS:
        raise unknown_name("runtime", runtime, BACKENDS)
    backend = resolve_name(BACKENDS[runtime])()
    backend.require()
    return backend


def every_backend() -> dict[str, Backend]:
    """Return all backends by name, whether or not their extras are installed."""
    return {runtime: resolve_name(target)() for runtime, target in BACKENDS.items()}
