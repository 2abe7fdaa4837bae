"""The ONNX Runtime backend, which is the default.

Its libraries are imported where they are used, since `onnx` is slow to import and `score` does not need it.
"""

import io
import logging
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace

from archfront.common.errors import InputError
from archfront.common.executors import usable_cores
from archfront.common.precision import Precision
from archfront.deploy.backends.backend import Backend, Files, LoadedNetwork
from archfront.deploy.graph import Pixels
from archfront.deploy.spec import NetworkSpec
from archfront.deploy.time_networks import CPU, Call, ProviderFallbackError, onnx_run, open_session

CALIBRATION_IMAGES = 256


class OnnxRuntime(Backend):
    """Writes `.onnx` files: directly from the graph, or for a float export with torch's exporter."""

    format = "onnx"
    suffixes = (".onnx",)
    default_provider = CPU

    def version(self) -> str:
        import onnxruntime

        return onnxruntime.__version__

    def write(self, spec: NetworkSpec) -> Files:
        from archfront.deploy.onnx_graph import graph_as_onnx

        if spec.precision == "int8" and spec.layout.has_custom_layers:
            return {".onnx": quantised(_export_with_torch(spec), spec.calibration_batches(CALIBRATION_IMAGES))}
        return {
            ".onnx": graph_as_onnx(spec.graph, spec.batch if spec.batch > 1 or spec.layout.has_custom_layers else None)
        }

    def export(self, spec: NetworkSpec) -> tuple[Files, str]:
        return super().export(spec) if spec.precision == "int8" else ({".onnx": _export_with_torch(spec)}, "torch.onnx")

    def usage(self, file: str, precision: Precision) -> str:
        return (
            'import os\nos.environ["ORT_DISABLE_TELEMETRY"] = "1"\n'
            f"import onnxruntime\nnetwork = onnxruntime.InferenceSession({file!r})\n"
            'logits = network.run(None, {"images": pixels.transpose(2, 0, 1)[None]})[0][0]'
        )

    def benchmark(self, file: str, shape: Sequence[int]) -> str:
        return f"onnxruntime_perf_test -I -x 1 -m times -r 100 {file}"

    def open(self, path: Path) -> LoadedNetwork:
        session = open_session(str(path), threads=usable_cores())
        image_input, arch = session.get_inputs()[0], session.get_modelmeta().custom_metadata_map.get("arch")
        return LoadedNetwork(
            lambda images: session.run(None, {image_input.name: images})[0], tuple(image_input.shape[1:]), arch
        )

    def providers(self) -> list[str]:
        import onnxruntime

        return onnxruntime.get_available_providers()

    def timed_call(self, spec: NetworkSpec, provider: str, threads: int) -> Call:
        with self.on_disk(self.write(spec)) as path:
            try:
                return onnx_run(str(path), provider, threads)
            except ProviderFallbackError as error:
                raise InputError(str(error)) from error

    def with_metadata(self, files: Files, **entries: str) -> Files:
        import onnx

        addition = onnx.ModelProto()
        onnx.helper.set_model_props(addition, entries)
        # Concatenated protocol buffers merge, which avoids parsing the weights.
        return {".onnx": files[".onnx"] + addition.SerializeToString()}


def _export_with_torch(spec: NetworkSpec) -> bytes:
    import torch

    from archfront.deploy.onnx_graph import BATCH, OPSET

    file = io.BytesIO()
    # The TorchScript exporter warns that it is deprecated, but it is ten times quicker than its successor.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            spec.module(),
            (torch.zeros(spec.batch_shape),),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=["images"],
            output_names=["logits"],
            dynamic_axes=None if spec.layout.has_custom_layers else {"images": {0: BATCH}, "logits": {0: BATCH}},
        )
    return file.getvalue()


def quantised(model: bytes, calibration: Iterable[Pixels]) -> bytes:
    """Quantise an ONNX file with ONNX Runtime's own quantiser: per-channel weights, and min-max activation ranges."""
    from onnxruntime import quantization

    feeds = ({"images": batch} for batch in calibration)
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        source.write_bytes(model)
        # It advises, on the root logger, a preprocessing that torch's exporter has already done.
        logging.root.addFilter(silence := lambda record: record.levelno > logging.WARNING)
        try:
            quantization.quantize_static(
                source,
                target,
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                quantization.QuantFormat.QDQ,
                per_channel=True,
                # With weights of all 8 bits, sums saturate on x86 processors without VNNI.
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
            )
        finally:
            logging.root.removeFilter(silence)
        return target.read_bytes()
