"""Export a network of a run: read its weights, images and card, and hand them to `deploy.export`."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from archfront.common.amounts import readable
from archfront.common.errors import InputError
from archfront.common.files import digest
from archfront.common.messages import log
from archfront.datasets.balance import BALANCED, RECALL
from archfront.datasets.images import Data
from archfront.deploy.backends.backend import size_of
from archfront.deploy.cards import labels_in
from archfront.deploy.export.exporter import Request, RuntimeFiles, compare_on_images, plan_export
from archfront.deploy.export.folder import ExportFolder, OtherWeightsError
from archfront.deploy.export.weight_formats import Exportable
from archfront.deploy.int8.calibration import calibration_images
from archfront.deploy.spec import NetworkSpec
from archfront.problem.options import TrainingOptions
from archfront.reports.answers import answer_counts
from archfront.reports.cards import card, class_figure, shipped_runtimes, weights_origin
from archfront.spaces.space import Space
from archfront.store.records import Trained
from archfront.store.run import StoredRun
from archfront.training.weight_files import read_stored_tensors
from archfront.winners.answers import scored_fields
from archfront.winners.networks import space_for, stored_int8, stored_spec
from archfront.winners.run_data import fitting_data, follow_if_moved
from archfront.winners.selection import Build
from archfront.winners.trained import require_same_classes

COMPARED_IMAGES = 200


def export_network(
    run: StoredRun, space: Space, arch: str, folder: Path, request: Request, build: Build
) -> dict[str, Any]:
    """Add a network's files to an export folder, all of them or none, and return their card."""
    outputs, weight_formats = plan_export(space, request, shipped_runtimes(run), run.config.precision)
    target = _export_folder(folder, run, arch)
    for output in outputs:
        output.stem = target.free_stem(output)
    build([arch])
    network = _StoredNetwork(run, space, arch, request)
    for output in outputs:
        network.write(output)
    network.compare([output for output in outputs if output.backend.can_run])
    exportable = Exportable(space_for(run, space, arch), arch, network.module, weights_origin(run, arch))
    updated = _card_for_files(card(run, arch), outputs, run.results.trained.get(arch))
    written = target.write(outputs, weight_formats, exportable, updated)
    _warn_if_too_large(run, outputs)
    timed = run.results.built[arch].runtime
    if outputs and run.latencies and (outputs[0].timed_in, outputs[0].precision) != (timed.name, timed.precision):
        log.info("The card's times are not those of %s: see `archfront search --runtime --precision`.", outputs[0].name)
    return written


def default_folder(run: StoredRun, arch: str) -> Path:
    """Return the export folder inside the run's. A network gets a new one when its weights change."""
    first = run.folder / "exports" / f"network-{digest(arch)[:8]}"
    try:
        return _export_folder(first, run, arch).path
    except OtherWeightsError:
        return first.with_name(f"{first.name}-{_weights_digest(run, arch)[:8]}")


def _export_folder(path: Path, run: StoredRun, arch: str) -> ExportFolder:
    return ExportFolder(path, arch, _weights_digest(run, arch), weights_origin(run, arch))


def _weights_digest(run: StoredRun, arch: str) -> str:
    """Return a short hash of a network's weights. Random weights are identified by the run's seed."""
    if arch not in run.results.trained:
        return digest(json.dumps([arch, run.config.seed, run.plan.classes]))
    tensors = read_stored_tensors(run.weights_file(arch))
    return hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()[:16]


class _StoredNetwork:
    """A run's network during an export. Its images are read, and it is quantised, only if a file needs that."""

    def __init__(self, run: StoredRun, space: Space, arch: str, request: Request) -> None:
        self._run, self._arch, self._request = run, arch, request
        self._trained: Trained | None = run.results.trained.get(arch)
        self._spec = replace(stored_spec(run, space, arch), labels=labels_in(card(run, arch)))
        if request.int8 and not self._trained:
            raise InputError("--int8 needs trained weights, or its loss of accuracy could not be measured")
        self.module = self._spec.module()

    @cached_property
    def _data(self) -> Data:
        data = fitting_data(self._run, TrainingOptions(data=self._request.data), self._arch)
        if self._trained:
            require_same_classes(self._trained, data, "Give --data images of the network's own classes")
            follow_if_moved(self._run, data)
            data = data.with_levels(self._trained.preprocessing.levels)
        return data

    @cached_property
    def _quantised(self) -> NetworkSpec:
        images = calibration_images(self._data, self._trained.preprocessing) if self._trained else None
        return self._spec.at("int8", images)

    def write(self, output: RuntimeFiles) -> None:
        """Fill in one backend's files. Stored int8 files are reused, unless `--data` asks for a new calibration."""
        backend, is_int8 = output.backend, output.precision == "int8"
        if is_int8 and self._trained and output.runtime in self._trained.int8_top1 and not self._request.data:
            files, writer = stored_int8(self._run, self._arch, [output.runtime])[output.runtime], "archfront"
        elif is_int8 and backend.can_run:
            files, writer = backend.export(self._quantised)
        else:
            files, writer = backend.export(self._spec.at(output.precision))
        output.files = backend.with_metadata(files, arch=self._arch, weights=weights_origin(self._run, self._arch))
        output.facts = {"written_by": writer}
        output.check_logits(self.module)

    def compare(self, outputs: Sequence[RuntimeFiles]) -> None:
        """Compare the files with torch on test images: all, if a file needs an accuracy of its own, or a sample."""
        trained = self._trained
        if not trained or not outputs:
            return
        needs_accuracy = bool(trained.int8_top1) or any(output.precision == "int8" for output in outputs)
        try:
            test = self._data.test if needs_accuracy else self._data.test.sample(COMPARED_IMAGES, seed=0)
        except InputError as error:
            if self._request.data:
                raise
            log.warning("the files were not compared on real images: %s", error)
            if needs_accuracy:
                for output in outputs:
                    top1 = trained.int8_top1[output.runtime] if output.precision == "int8" else trained.float32_top1
                    output.record_accuracy({"top1": top1}, trained.float32_top1, self._request)
            return
        in_torch, *scores = compare_on_images(outputs, self.module, self._data, test, trained.preprocessing)
        if needs_accuracy:
            for output, score in zip(outputs, scores, strict=True):
                output.record_accuracy(scored_fields(score, test), in_torch.top1, self._request)


def _card_for_files(
    run_card: dict[str, Any], outputs: Sequence[RuntimeFiles], trained: Trained | None
) -> dict[str, Any]:
    """Update the run's card with the size and the accuracy of the first exported file."""
    figures, first = run_card["figures"], outputs[0] if outputs else None
    if quantised := [output.facts for output in outputs if output.precision == "int8" and output.scored]:
        run_card["int8"] = {name: quantised[0].get(name) for name in ("top1", "float32_top1", "images", "data")}
    if first and "flash_measured" in figures:
        figures["flash_measured"] |= {"value": size_of(first.files), "source": f"The size of {first.name}."}
    precision = first.precision if first else "float32"
    if not trained or not (trained.int8_top1 or precision == "int8"):
        return run_card
    scored = (first and first.scored) or {"top1": trained.float32_top1 if precision == "float32" else None}
    source = f"{first.name} in {precision}" if first else "The weights in float32"
    as_shipped = trained.model_copy(update={"answers": scored.get("answers")})
    by_class = [name for name in figures if name.startswith((BALANCED, RECALL)) and not name.endswith("_search")]
    values = scored | {name: class_figure(as_shipped, name) for name in by_class}
    for name in ("top1", "top5", *by_class):
        figures[name] |= {"value": values.get(name), "source": f"{source}, on the test images."}
    return run_card | {"answers": scored.get("answers") and answer_counts(trained.classes, scored["answers"])}


def _warn_if_too_large(run: StoredRun, outputs: Sequence[RuntimeFiles]) -> None:
    limit = run.config.max.get("flash", np.inf)
    for output in outputs:
        if output.precision == run.config.precision and (size := size_of(output.files)) > limit:
            log.warning(
                "%s takes %d bytes, more than the limit on flash, %s. `archfront search --runtime %s` checks that file",
                *(output.name, size, readable(limit), output.timed_in),
            )
