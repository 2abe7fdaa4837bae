"""The Core ML backend. Its packages run only on Apple's systems, so here they are converted and inspected, not run."""

import contextlib
import io
import logging
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archfront.common.errors import InputError
from archfront.common.precision import Precision
from archfront.deploy.backends.backend import Backend, Files
from archfront.deploy.spec import NetworkSpec

if TYPE_CHECKING:
    from torch import nn


class CoreMl(Backend):
    """Writes `.mlpackage` folders with coremltools."""

    format = "coreml"
    suffixes = (".mlpackage",)
    precisions = ("float32", "float16", "int8")
    """At int8 only the weights are quantised, because coremltools must run a network to calibrate activations."""
    default_provider = ""
    packages = ("coremltools",)
    can_run = False

    def require(self) -> None:
        with _silenced():
            super().require()

    def write(self, spec: NetworkSpec) -> Files:
        with tempfile.TemporaryDirectory() as folder, _silenced():
            import coremltools

            package, module = Path(folder, "model.mlpackage"), spec.module()
            _convert(module, spec).save(str(package))
            _check_shapes(coremltools.utils.load_spec(str(package)), module, spec.batch_shape)
            files = sorted(filter(Path.is_file, package.rglob("*")))
            return {f".mlpackage/{file.relative_to(package).as_posix()}": file.read_bytes() for file in files}

    def export(self, spec: NetworkSpec) -> tuple[Files, str]:
        return self.write(spec), "coremltools"

    def usage(self, file: str, precision: Precision) -> str:
        return (
            f"import coremltools\nnetwork = coremltools.models.MLModel({file!r})\n"
            'logits = network.predict({"images": pixels.transpose(2, 0, 1)[None]})["logits"][0]'
        )


def _convert(module: "nn.Module", spec: NetworkSpec) -> Any:
    import coremltools
    import torch

    try:
        converted = coremltools.convert(
            torch.jit.trace(module, torch.zeros(spec.batch_shape), check_trace=False),
            inputs=[coremltools.TensorType("images", spec.batch_shape)],
            outputs=[coremltools.TensorType("logits")],
            compute_precision=getattr(coremltools.precision, "FLOAT32" if spec.precision == "float32" else "FLOAT16"),
            minimum_deployment_target=coremltools.target.iOS15,
            skip_model_load=True,
        )
    except (NotImplementedError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"coremltools could not convert the network: {str(error)[:400]}") from error
    if spec.precision != "int8":
        return converted
    optimize = coremltools.optimize.coreml
    return optimize.linear_quantize_weights(converted, optimize.OptimizationConfig(optimize.OpLinearQuantizerConfig()))


def _check_shapes(package: Any, module: "nn.Module", shape: tuple[int, ...]) -> None:
    """Check that a saved package has the module's input and output shapes: all that is possible without running it."""
    import torch

    with torch.no_grad():
        wanted = [list(shape), list(module(torch.zeros(shape)).shape)]
    interface = *package.description.input, *package.description.output
    if (found := [list(end.type.multiArrayType.shape) for end in interface]) != wanted:
        raise RuntimeError(f"the Core ML package has the shapes {found}, and torch's module {wanted}")


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """Hide coremltools' progress bars, and its warnings about libraries that exist only on macOS."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
