"""The versions that results are stored with."""

from importlib.metadata import version

LIBRARIES = ("archfront", "numpy", "pymoo", "moocore", "torch", "onnxruntime")


def library_versions() -> dict[str, str]:
    return {name: version(name) for name in LIBRARIES}
