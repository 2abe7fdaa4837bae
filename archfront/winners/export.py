"""A network of a run as files that run without archfront. Each is checked against the torch module."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from archfront.backends.loaded_file import LoadedFile
from archfront.backends.onnx_runtime import OnnxRuntime
from archfront.common.errors import InputError, unknown_name
from archfront.common.files import read_text, write_file
from archfront.common.folders import refuse_overwriting
from archfront.common.staging import clear_leftovers, together
from archfront.datasets.images import Data
from archfront.reports.cards import card, weights_origin
from archfront.spaces.space import Space
from archfront.store.records import Trained
from archfront.store.run import StoredRun
from archfront.training import accuracy, batches
from archfront.winners.formats import Exportable, every_file_name, formats_of
from archfront.winners.networks import space_for, stored_network
from archfront.winners.selection import Build
from archfront.winners.trained import require_same_classes

CALIBRATION_IMAGES = 256


class Int8(NamedTuple):
    data: Data
    max_loss: float
    """In points of top-1."""


def export_network(
    run: StoredRun, space: Space, arch: str, folder: Path, formats: Sequence[str], int8: Int8 | None, build: Build
) -> dict[str, Any]:
    """All files or none. Returns their card."""
    writers = formats_of(space)
    if unknown := set(formats) - writers.keys():
        raise unknown_name(f"format for {space.name}", min(unknown), writers)
    clear_leftovers(folder)
    if not (folder / "card.json").exists():
        refuse_overwriting(folder, every_file_name())
    elif json.dumps(arch) not in read_text(folder / "card.json"):
        raise InputError(f"{folder} holds the export of another network; choose another --out")
    build([arch])
    chosen = Exportable(space_for(run, space, arch), arch, stored_network(run, space, arch), weights_origin(run, arch))
    about: dict[str, Any] = card(run, arch) | {"difference_from_torch": {}}
    files: dict[str, bytes] = {}
    for name in formats or writers:
        made, about["difference_from_torch"][name] = writers[name](chosen)
        files |= made
    if int8:
        files[OnnxRuntime.files["int8"]], about["int8"] = _int8(chosen, run.results.trained.get(arch), *int8)
    about["files"] = list(files)
    files["card.json"] = json.dumps(about, indent=1).encode() + b"\n"
    # What an earlier export left may have other weights, and the new card would vouch for it.
    with together(folder, outdated=every_file_name()) as staged:
        for name, content in files.items():
            write_file(staged / name, content)
    return about


def _int8(chosen: Exportable, trained: Trained | None, data: Data, max_loss: float) -> tuple[bytes, dict[str, Any]]:
    if not trained:
        raise InputError("--int8 needs trained weights, or its loss of accuracy could not be measured")
    require_same_classes(trained, data)
    backend, network = OnnxRuntime(), chosen.network
    transform, sample = (
        batches.scoring_transform(trained.preprocessing),
        data.train.sample(CALIBRATION_IMAGES, data.seed),
    )
    images = (transform(sample.open(row)).numpy() for row in range(len(sample)))
    model = backend.write(network, network.input_shape, "int8", images)
    before, after = accuracy.accuracies([network, LoadedFile(backend.load(model))], data.test, transform)
    if before.top1 - after.top1 > max_loss:
        raise InputError(
            f"int8 lowers top-1 from {before.top1:.2f} to {after.top1:.2f}, which is more than "
            f"--max-loss {max_loss:g} points, so nothing was exported"
        )
    facts = {"top1": after.top1, "float32_top1": before.top1, "images": len(data.test), "data": data.name}
    return backend.labelled(model, arch=chosen.arch, weights=chosen.origin), facts
