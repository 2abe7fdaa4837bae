"""A network of a run as files that run without archfront. Each is run in its own runtime, beside the torch module."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from archfront.common.amounts import readable
from archfront.common.errors import InputError, unknown_name
from archfront.common.files import write_file
from archfront.common.messages import log
from archfront.common.staging import together
from archfront.datasets.images import Data
from archfront.deploy.backends.backend import Backend, Files, as_forward, difference_from_torch, size_of
from archfront.deploy.backends.catalogue import every_backend
from archfront.deploy.backends.model import Model
from archfront.deploy.backends.runtime import Precision, Runtime
from archfront.deploy.file_cards import file_facts, with_files
from archfront.deploy.formats import Exportable, weight_formats
from archfront.deploy.scoring import file_accuracies
from archfront.problem.settings import TrainingSettings
from archfront.reports.answers import answer_counts
from archfront.reports.cards import card, shipped_runtimes, weights_origin
from archfront.spaces.space import Space
from archfront.store.records import Trained
from archfront.store.run import StoredRun
from archfront.winners.answers import scored_fields
from archfront.winners.export_folder import CARD, ExportFolder
from archfront.winners.networks import space_for, stored_blueprint
from archfront.winners.quantised import calibration_images, stored_int8
from archfront.winners.run_data import fitting_data, follow_if_moved
from archfront.winners.selection import Build
from archfront.winners.trained import require_same_classes

BESIDE_FLOAT = "model.int8"
COMPARED_IMAGES = 200
USUAL_MAX_LOSS = 1.0


class Request(NamedTuple):
    formats: Sequence[str]
    precision: Precision | None
    """By default the run's, for each format that has it."""
    int8: bool
    """As `precision` is, except that ONNX is then written both in float and in int8."""
    max_loss: float | None
    """In points of top-1."""
    data: str | None


@dataclass
class _Made:
    """One runtime's files."""

    runtime: str
    backend: Backend
    stem: str
    precision: Precision
    files: Files = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    scored: dict[str, Any] = field(default_factory=dict)
    """Its own `top1`, `top5` and `answers`, where they may differ from the run's."""

    @property
    def name(self) -> str:
        return self.stem + self.backend.suffixes[0]


def export_network(
    run: StoredRun, space: Space, arch: str, folder: Path, request: Request, build: Build
) -> dict[str, Any]:
    """Write all the files or none, beside any of the same weights. Returns their card."""
    made, writers = _planned(run, space, request)
    earlier = ExportFolder(folder, run, arch)
    for each in made:
        each.stem = earlier.stem(each.backend, each.precision, each.stem)
    build([arch])
    exporter = _Exporter(run, space, arch, request)
    for each in made:
        exporter.write(each)
    exporter.compare([each for each in made if each.backend.can_run])
    exact = {each.backend.format: each.facts.get("difference") for each in made if each.precision != "int8"}
    differences, files = earlier.differences | exact, Files()
    about = card(run, arch) | {"weights_digest": earlier.weights, "difference_from_torch": differences}
    chosen = Exportable(space_for(run, space, arch), arch, exporter.exact.module, weights_origin(run, arch))
    for name in writers:
        written, differences[name] = weight_formats(space)[name](chosen)
        files |= written
    names = [*(each.stem + suffix for each in made for suffix in each.backend.suffixes), *files]
    with together(folder, outdated=earlier.outdated_by(names)) as staged:
        by_file = {}
        for each in made:
            path = each.backend.save(each.files, staged / each.stem)
            by_file[each.name] = file_facts(each.backend, each.files, path, each.precision, about, CARD) | each.facts
        for name, content in files.items():
            write_file(staged / name, content)
        about = _as_of_first_file(with_files(about, by_file), made, run.results.trained.get(arch))
        about["by_file"] = by_file | {name: facts for name, facts in earlier.by_file.items() if name not in by_file}
        about["files"] = list(dict.fromkeys([*names, *earlier.files]))
        write_file(staged / CARD, json.dumps(about, indent=1) + "\n")
    _warn_if_too_large(run, made)
    timed = run.results.built[arch].runtime
    if made and run.latencies and (made[0].runtime, made[0].precision) != (timed.name, timed.precision):
        log.info("The card's times are not those of %s: see `archfront search --runtime --precision`.", made[0].name)
    return about


def _planned(run: StoredRun, space: Space, request: Request) -> tuple[list[_Made], list[str]]:
    """The runtimes' files, still empty, and the other formats."""
    backends = {backend.format: (runtime, backend) for runtime, backend in every_backend().items()}
    others = list(weight_formats(space))
    if unknown := set(request.formats) - {*backends, *others}:
        raise unknown_name(f"format for {space.name}", min(unknown), [*backends, *others])
    if request.int8 and request.precision not in (None, "int8"):
        raise InputError(f"--int8 and --precision {request.precision} ask for different files: give one of them")
    usual = [*(every_backend()[name].format for name in shipped_runtimes(run)), "torch", *others]
    formats, made = list(dict.fromkeys(request.formats or usual)), []
    wanted = "int8" if request.int8 else request.precision or run.settings.precision or "float32"
    for name in formats:
        precisions = backends[name][1].precisions if name in backends else ("float32",)
        if request.formats and request.precision and request.precision not in precisions:
            raise InputError(f"the format {name} is written in {' or '.join(precisions)}, not {request.precision}")
        if name in backends:
            runtime, backend = backends[name]
            backend.require()
            is_kept = wanted in precisions and not (request.int8 and runtime == Runtime().name)
            made.append(_Made(runtime, backend, backend.stem, wanted if is_kept else "float32"))
    if request.int8 and ("onnx" in formats or all(each.precision != "int8" for each in made)):
        made.append(_Made(*backends["onnx"], BESIDE_FLOAT, "int8"))
    return made, [name for name in formats if name in others]


class _Exporter:
    def __init__(self, run: StoredRun, space: Space, arch: str, request: Request) -> None:
        self._run, self._arch, self._request = run, arch, request
        self._trained: Trained | None = run.results.trained.get(arch)
        self.exact = Model(stored_blueprint(run, space, arch))
        if request.int8 and not self._trained:
            raise InputError("--int8 needs trained weights, or its loss of accuracy could not be measured")

    @cached_property
    def _data(self) -> Data:
        data = fitting_data(self._run, TrainingSettings(data=self._request.data), self._arch)
        if self._trained:
            require_same_classes(self._trained, data, "Give --data images of the network's own classes")
            follow_if_moved(self._run, data)
            data = data.with_levels(self._trained.preprocessing.levels)
        return data

    @cached_property
    def _quantised(self) -> Model:
        if not self._trained:
            return Model(self.exact.blueprint, "int8")
        return Model(self.exact.blueprint, "int8", calibration_images(self._data, self._trained.preprocessing))

    def write(self, made: _Made) -> None:
        backend, is_int8 = made.backend, made.precision == "int8"
        if is_int8 and self._is_stored(made):
            files, writer = stored_int8(self._run, self._arch, [made.runtime])[made.runtime], "archfront"
        elif is_int8 and backend.can_run:
            files, writer = backend.export(self._quantised)
        else:
            files, writer = backend.export(Model(self.exact.blueprint, made.precision))
        made.files = backend.labelled(files, arch=self._arch, weights=weights_origin(self._run, self._arch))
        made.facts = {"written_by": writer}
        if not backend.can_run:
            made.facts["checked"] = "It was not run. Its package parses, and has the module's input and output shapes."
            log.warning("%s was converted but not run: check its accuracy where %s runs", made.name, backend.format)
        elif not is_int8:
            module, forward = self.exact.module, backend.load(made.files)
            made.facts["difference"] = difference_from_torch(backend.format, forward, module, module.input_shape)

    def _is_stored(self, made: _Made) -> bool:
        return bool(self._trained and made.runtime in self._trained.int8_top1 and not self._request.data)

    def compare(self, made: Sequence[_Made]) -> None:
        """On test images: all of them where a file needs an accuracy of its own, and else a sample."""
        if not (trained := self._trained) or not made:
            return
        is_scored = bool(trained.int8_top1) or any(each.precision == "int8" for each in made)
        try:
            test = self._data.test if is_scored else self._data.test.sample(COMPARED_IMAGES, seed=0)
        except InputError as error:
            if self._request.data:
                raise
            log.warning("the files were not compared on real images: %s", error)
            for each in made if is_scored else ():
                top1 = trained.int8_top1[each.runtime] if each.precision == "int8" else trained.float32_top1
                self._record(each, {"top1": top1}, trained.float32_top1)
            return
        forwards = [as_forward(self.exact.module), *(each.backend.load(each.files) for each in made)]
        exact, *scores = file_accuracies(forwards, test, trained.preprocessing)
        for each, score in zip(made, scores, strict=True):
            agreement = 100 * int(np.count_nonzero(score.predicted == exact.predicted)) / len(test)
            each.facts |= {"agreement_with_torch": agreement, "images": len(test), "data": Path(self._data.name).name}
            if is_scored:
                self._record(each, scored_fields(score, test), exact.top1)

    def _record(self, made: _Made, scored: dict[str, Any], float32_top1: float | None) -> None:
        made.scored = scored
        made.facts |= {"top1": scored["top1"], "float32_top1": float32_top1}
        if made.precision == "int8":
            self._check_loss(made)

    def _check_loss(self, made: _Made) -> None:
        before, after, limit = made.facts["float32_top1"], made.facts["top1"], self._request.max_loss
        change = f"int8 lowers top-1 from {before:.2f} to {after:.2f}"
        if limit is None and self._request.int8:
            limit = USUAL_MAX_LOSS
        if limit is not None and before - after > limit:
            raise InputError(f"{change}, which is more than --max-loss {limit:g} points, so nothing was exported")
        if limit is None and before - after > USUAL_MAX_LOSS:
            log.warning("%s in %s", change, made.name)


def _as_of_first_file(about: dict[str, Any], made: Sequence[_Made], trained: Trained | None) -> dict[str, Any]:
    """The run's card, with the accuracy and the size of the file that it now speaks of."""
    figures, first = about["figures"], made[0] if made else None
    if quantised := [each.facts for each in made if each.precision == "int8" and each.scored]:
        about["int8"] = {name: quantised[0].get(name) for name in ("top1", "float32_top1", "images", "data")}
    if first and "flash_measured" in figures:
        figures["flash_measured"] |= {"value": size_of(first.files), "source": f"The size of {first.name}."}
    precision = first.precision if first else "float32"
    if not trained or not (trained.int8_top1 or precision == "int8"):
        return about
    scored = (first and first.scored) or {"top1": trained.float32_top1 if precision == "float32" else None}
    source = f"{first.name} in {precision}" if first else "The weights in float32"
    for name in ("top1", "top5"):
        figures[name] |= {"value": scored.get(name), "source": f"{source}, on the test images."}
    return about | {"answers": scored.get("answers") and answer_counts(trained.classes, scored["answers"])}


def _warn_if_too_large(run: StoredRun, made: Sequence[_Made]) -> None:
    limit = run.settings.max.get("flash", np.inf)
    for each in made:
        if each.precision == run.settings.precision and (size := size_of(each.files)) > limit:
            log.warning(
                "%s takes %d bytes, more than the limit on flash, %s. `archfront search --runtime %s` checks that file",
                *(each.name, size, readable(limit), each.runtime),
            )
