"""The library versions that are recorded with results."""

from importlib.metadata import version

LIBRARIES = ("archfront", "numpy", "pymoo", "moocore", "torch", "onnxruntime")


def installed_version(library: str) -> str:
    """Return the version of an installed library."""
    if library != "onnxruntime":
        return version(library)
    # ONNX Runtime is distributed under many names, such as onnxruntime-gpu, so ask the module itself.
    import onnxruntime

    return onnxruntime.__version__


def library_versions() -> dict[str, str]:
    """Return the versions of the libraries that results depend on."""
    return {name: installed_version(name) for name in LIBRARIES}
