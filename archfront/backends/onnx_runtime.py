"""ONNX files, run by ONNX Runtime."""

import io
import logging
import tempfile
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, ClassVar

import onnx
import onnxruntime

from archfront.backends.backend import Backend, Forward, Pixels
from archfront.backends.blueprint import Blueprint
from archfront.backends.onnx_graph import OPSET, onnx_file
from archfront.backends.runtime import Precision, Runtime
from archfront.backends.time_networks import CPU, Call, FellBack, onnx_run, open_session
from archfront.common.deferred import deferred
from archfront.common.errors import InputError, unknown_name

if TYPE_CHECKING:
    import torch
else:
    torch = deferred("torch")

quantization = deferred("onnxruntime.quantization")


class OnnxRuntime(Backend):
    format = "onnx"
    files: ClassVar[dict[Precision, str]] = {"float32": "model.onnx", "int8": "model.int8.onnx"}
    default_provider = CPU

    def write(
        self,
        module: "torch.nn.Module",
        shape: Sequence[int],
        precision: Precision = "float32",
        images: Iterable[Pixels] = (),
    ) -> bytes:
        model = _exported(module, shape)
        return quantised(model, images) if precision == "int8" else model

    def load(self, content: bytes) -> Forward:
        session = open_session(content, threads=torch.get_num_threads())
        return lambda images: session.run(None, {"images": images})[0]

    def timed_call(self, blueprint: Blueprint, runtime: Runtime) -> Call:
        if runtime.provider not in (available := onnxruntime.get_available_providers()):
            raise unknown_name("execution provider", runtime.provider, available)
        if runtime.precision != "float32":
            raise InputError(f"ONNX Runtime is timed in float32; for {runtime.precision}, time a kit's files yourself")
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, "model.onnx")).write_bytes(onnx_file(blueprint, runtime.batch or 1))
            try:
                return onnx_run(str(path), runtime.provider, runtime.threads or 1)
            except FellBack as error:
                raise InputError(str(error)) from error

    def labelled(self, content: bytes, **entries: str) -> bytes:
        addition = onnx.ModelProto()
        onnx.helper.set_model_props(addition, entries)
        # Protocol buffers merge when they are joined, which spares parsing the weights.
        return content + addition.SerializeToString()


def _exported(module: "torch.nn.Module", shape: Sequence[int]) -> bytes:
    file = io.BytesIO()
    # The TorchScript exporter warns that it is deprecated, but it is ten times quicker than its successor.
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            module.eval(),
            (torch.zeros(1, *shape),),
            file,  # type: ignore[arg-type]
            dynamo=False,
            opset_version=OPSET,
            input_names=["images"],
            output_names=["logits"],
        )
    return file.getvalue()


def quantised(model: bytes, calibration: Iterable[Pixels]) -> bytes:
    """Weights are scaled per channel, and activations by their range on the calibration images."""
    feeds = ({"images": image[None]} for image in calibration)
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
