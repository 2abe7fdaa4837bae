"""Decide which files an export has, write them, and check each against the torch module."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import nn

from archfront.common.errors import InputError, unknown_name
from archfront.common.messages import log
from archfront.common.precision import Precision
from archfront.datasets.images import Data, Images
from archfront.datasets.preprocessing import Preprocessing
from archfront.deploy.backends.backend import Backend, Files, as_forward, difference_from_torch
from archfront.deploy.backends.catalogue import DEFAULT_BACKEND, every_backend
from archfront.deploy.export.weight_formats import weight_formats
from archfront.deploy.scoring import file_accuracies
from archfront.network.module import Network
from archfront.spaces.space import Space
from archfront.training.accuracy import Accuracy

INT8_STEM = "model.int8"
"""The stem of the int8 ONNX file that `--int8` writes beside the float one."""
DEFAULT_MAX_LOSS = 1.0


class Request(NamedTuple):
    """The options of `export`."""

    formats: Sequence[str]
    precision: Precision | None
    """The precision of every format. By default the run's, where a format supports it."""
    int8: bool
    """Whether to quantise as `precision="int8"` does, but write ONNX both in float and in int8."""
    max_loss: float | None
    """The most top-1 accuracy that int8 may lose, in points."""
    data: str | None


@dataclass
class RuntimeFiles:
    """One backend's files in an export, with what the checks found."""

    runtime: str
    backend: Backend
    stem: str
    precision: Precision
    files: Files = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    """The entries that the checks add to the card's `by_file`."""
    scored: dict[str, Any] = field(default_factory=dict)
    """The file's own `top1`, `top5` and `answers`, where they may differ from the run's."""

    @property
    def name(self) -> str:
        """The name of the main file."""
        return self.stem + self.backend.suffixes[0]

    @property
    def timed_in(self) -> str:
        """The `--runtime` of a search whose figures hold for these files."""
        return self.backend.timed_in or self.runtime

    def check_logits(self, module: Network) -> None:
        """Hold a float file's logits to the torch module's, or warn that this machine cannot run the file."""
        backend = self.backend
        if not backend.can_run:
            self.facts["checked"] = "It was not run. Its package parses, and takes the module's input."
            log.warning("%s was converted but not run: check its accuracy where %s runs", self.name, backend.format)
        elif self.precision != "int8":
            forward = backend.load(self.files)
            self.facts["difference"] = difference_from_torch(backend.format, forward, module, module.input_shape)

    def record_accuracy(self, scored: dict[str, Any], float32_top1: Any, request: Request) -> None:
        """Record the file's own accuracy. If int8 loses too much, raise where a limit was asked for, or else warn."""
        self.scored, top1 = scored, scored["top1"]
        self.facts |= {"top1": top1, "float32_top1": float32_top1}
        limit = DEFAULT_MAX_LOSS if request.max_loss is None else request.max_loss
        if self.precision != "int8" or float32_top1 - top1 <= limit:
            return
        change = f"int8 lowers top-1 from {float32_top1:.2f} to {top1:.2f}"
        if request.int8 or request.max_loss is not None:
            raise InputError(f"{change}, which is more than --max-loss {limit:g} points, so nothing was exported")
        log.warning("%s in %s", change, self.name)


def plan_export(
    space: Space, request: Request, default_runtimes: Sequence[str], default_precision: Precision
) -> tuple[list[RuntimeFiles], list[str]]:
    """Validate a request, and return the backends' files, still empty, and the names of the weight formats."""
    backends = {backend.format: (runtime, backend) for runtime, backend in every_backend().items()}
    others = list(weight_formats(space))
    if unknown := set(request.formats) - {*backends, *others}:
        raise unknown_name(f"format for {space.name}", min(unknown), [*backends, *others])
    if request.int8 and request.precision not in (None, "int8"):
        raise InputError(f"--int8 and --precision {request.precision} ask for different files: give one of them")
    defaults = [*(every_backend()[name].format for name in default_runtimes), "torch", *others]
    formats = list(dict.fromkeys(request.formats or defaults))
    wanted = "int8" if request.int8 else request.precision or default_precision
    planned = []
    for name in formats:
        precisions = backends[name][1].precisions if name in backends else ("float32",)
        if request.formats and request.precision and request.precision not in precisions:
            raise InputError(f"the format {name} is written in {' or '.join(precisions)}, not {request.precision}")
        if name in backends:
            runtime, backend = backends[name]
            backend.require()
            stays_float = wanted not in precisions or (request.int8 and runtime == DEFAULT_BACKEND)
            is_unasked = wanted == "float32" and not request.precision
            precision = backend.float_precision if stays_float or is_unasked else wanted
            planned.append(RuntimeFiles(runtime, backend, backend.stem, precision))
    if request.int8 and ("onnx" in formats or all(output.precision != "int8" for output in planned)):
        planned.append(RuntimeFiles(*backends["onnx"], INT8_STEM, "int8"))
    return planned, [name for name in formats if name in others]


def compare_on_images(
    outputs: Sequence[RuntimeFiles], module: nn.Module, data: Data, test: Images, preprocessing: Preprocessing
) -> list[Accuracy]:
    """Record how often each file agrees with the torch module. Return the module's accuracy, then each file's."""
    forwards = [as_forward(module), *(output.backend.load(output.files) for output in outputs)]
    scores = file_accuracies(forwards, test, preprocessing)
    for output, score in zip(outputs, scores[1:], strict=True):
        agreement = 100 * int(np.count_nonzero(score.predicted == scores[0].predicted)) / len(test)
        output.facts |= {"agreement_with_torch": agreement, "images": len(test), "data": Path(data.name).name}
    return scores
