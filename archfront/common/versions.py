"""The versions that results are stored with."""

from importlib.metadata import version

from archfront.common.deferred import deferred

onnxruntime = deferred("onnxruntime")

LIBRARIES = ("archfront", "numpy", "pymoo", "moocore", "torch", "onnxruntime")


def installed_version(library: str) -> str:
    """ONNX Runtime is distributed under many names, such as onnxruntime-gpu, so the module itself is asked."""
    return onnxruntime.__version__ if library == "onnxruntime" else version(library)


def library_versions() -> dict[str, str]:
    return {name: installed_version(name) for name in LIBRARIES}
