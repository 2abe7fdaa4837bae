"""The Core ML backend. Its packages run only on Apple's systems, so here they are converted and inspected, not run."""

import contextlib
import io
import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archfront.common.errors import InputError
from archfront.common.precision import Precision
from archfront.deploy.backends.backend import Backend, Files
from archfront.deploy.spec import Labels, NetworkSpec

if TYPE_CHECKING:
    from torch import nn


class CoreMl(Backend):
    """Writes `.mlpackage` folders with coremltools. They take an image and give its label, as Vision expects."""

    format = "coreml"
    suffixes = (".mlpackage",)
    precisions = ("float32", "float16", "int8")
    """At int8 only the weights are quantised, because coremltools must run a network to calibrate activations."""
    float_precision = "float16"
    """The Neural Engine runs no float32."""
    default_provider = ""
    packages = ("coremltools",)
    can_run = gives_logits = False

    def require(self) -> None:
        with _silenced():
            super().require()

    def write(self, spec: NetworkSpec) -> Files:
        with tempfile.TemporaryDirectory() as folder, _silenced():
            import coremltools

            package, module = Path(folder, "model.mlpackage"), spec.module()
            _convert(module, spec).save(str(package))
            _check_interface(coremltools.utils.load_spec(str(package)).description, spec.input_shape)
            files = sorted(filter(Path.is_file, package.rglob("*")))
            return {f".mlpackage/{file.relative_to(package).as_posix()}": file.read_bytes() for file in files}

    def export(self, spec: NetworkSpec) -> tuple[Files, str]:
        return self.write(spec), "coremltools"

    def usage(self, file: str, precision: Precision) -> str:
        return (
            f"import coremltools\nnetwork = coremltools.models.MLModel({file!r})\n"
            'found = network.predict({"image": image})["label_probs"]\n'
            'names = network.user_defined_metadata["labels"].split("\\n")\n'
            "logits = np.log([max(found[name], 1e-30) for name in names])"
        )

    def interface(self, path: Path, shape: Sequence[int], classes: int) -> dict[str, Any]:
        image = {"name": "image", "type": "image", "shape": [1, *shape]}
        return {"layout": "NCHW", "input": image, "output": {"name": "label_probs", "shape": [1, classes]}}


def _convert(module: "nn.Module", spec: NetworkSpec) -> Any:
    import coremltools
    import torch

    from archfront.deploy.backends.app_classifier import AppClassifier

    channels, pixels = spec.input_shape[0], torch.zeros(spec.batch_shape)
    numbers = list(map(str, range(spec.layout.steps[-1].shape.channels)))
    labels = spec.labels or Labels(numbers, [0] * channels, [1] * channels, temperature=1)
    colours = coremltools.colorlayout.RGB if channels == 3 else coremltools.colorlayout.GRAYSCALE
    try:
        traced = torch.jit.trace(AppClassifier(module, labels).eval(), pixels, check_trace=False)
        converted = coremltools.convert(
            traced,
            inputs=[coremltools.ImageType("image", spec.batch_shape, scale=1 / 255, color_layout=colours)],
            classifier_config=coremltools.ClassifierConfig(list(labels.names), "label"),
            compute_precision=getattr(coremltools.precision, "FLOAT32" if spec.precision == "float32" else "FLOAT16"),
            minimum_deployment_target=getattr(coremltools.target, "iOS16" if spec.precision == "int8" else "iOS15"),
            pass_pipeline=_passes(spec.precision),
            skip_model_load=True,
        )
    except (NotImplementedError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"coremltools could not convert the network: {str(error)[:400]}") from error
    # A dictionary of probabilities has no order.
    converted.user_defined_metadata["labels"] = "\n".join(labels.names)
    return converted


def _passes(precision: Precision) -> Any:
    """Return coremltools' passes. Weights are quantised among them, since it cannot do so to a finished classifier."""
    import coremltools

    passes, optimize = coremltools.PassPipeline.DEFAULT, coremltools.optimize.coreml
    if precision == "int8":
        config = optimize.OptimizationConfig(optimize.OpLinearQuantizerConfig())
        passes.append_pass(name := "compression::linear_quantize_weights")
        passes.set_options(name, {"config": config})
    return passes


def _check_interface(description: Any, shape: Sequence[int]) -> None:
    """Check that a saved package takes an image of this shape and gives a label: all that needs no running."""
    image = description.input[0].type.imageType
    if (image.height, image.width, description.predictedFeatureName) != (*shape[1:], "label"):
        raise RuntimeError(f"the Core ML package is no classifier of images of shape {shape}: {description}")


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
