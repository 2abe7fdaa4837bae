"""Write the winners' files and cards: ONNX, and the format of the run's own runtime."""

import json
import re

from archfront.common.files import write_file
from archfront.common.messages import log
from archfront.common.precision import Precision
from archfront.deploy.backends.backend import Files, size_of
from archfront.deploy.backends.catalogue import every_backend, find_backend
from archfront.deploy.cards import file_facts, with_files
from archfront.reports.cards import card, shipped_runtimes, weights_origin, winner_stem
from archfront.store.run import StoredRun
from archfront.winners.builder import Builder
from archfront.winners.networks import stored_int8


def write_winners(run: StoredRun, builder: Builder, only: str | None = None) -> None:
    """Write the files of every winner, or of `only` that one, and remove files numbered beyond the last winner."""
    builder.build(run.results.winners)
    for number, arch in enumerate(run.results.winners, start=1):
        if only in (None, arch):
            _write_winner(run, builder, arch, number)
    suffixes = {".json", *(suffix for name in shipped_runtimes(run) for suffix in every_backend()[name].suffixes)}
    for path in (run.folder / "winners").glob("winner-*"):
        found = re.fullmatch(r"winner-(\d+)", path.stem)
        if found and path.suffix in suffixes and not 1 <= int(found[1]) <= len(run.results.winners):
            run.remove(path)


def _write_winner(run: StoredRun, builder: Builder, arch: str, number: int) -> None:
    stem, trained = run.output(winner_stem(number)), run.results.trained.get(arch)
    card_file, (precision, by_runtime) = stem.with_suffix(".json"), _shipped_files(run, builder, arch)
    by_runtime = {
        name: find_backend(name).with_metadata(files, arch=arch, weights=weights_origin(run, arch))
        for name, files in by_runtime.items()
    }
    if (built := run.results.built[arch]).file_bytes:
        built.file_bytes = size_of(by_runtime[shipped_runtimes(run)[0]])
        if built.file_bytes > run.config.max.get("flash", built.file_bytes):
            log.warning(
                "once trained, winner %d takes %d bytes, which breaks the limit on flash", number, built.file_bytes
            )
    winner_card, by_file = card(run, arch), {}
    for name, files in by_runtime.items():
        path = find_backend(name).save(files, stem)
        by_file[path.name] = file_facts(find_backend(name), files, path, precision, winner_card, card_file.name)
        if trained:
            by_file[path.name]["top1"] = trained.int8_top1.get(name, trained.top1)
    write_file(card_file, json.dumps(with_files(winner_card, by_file), indent=1) + "\n")


def _shipped_files(run: StoredRun, builder: Builder, arch: str) -> tuple[Precision, dict[str, Files]]:
    """Return the precision that a winner is shipped in, and its files for each runtime."""
    trained, runtimes = run.results.trained.get(arch), shipped_runtimes(run)
    if trained and trained.int8_top1:
        return "int8", stored_int8(run, arch, runtimes)
    # Weights that an earlier release stored were never quantised, whatever the run's precision.
    precision: Precision = "int8" if run.config.precision == "int8" and not trained else "float32"
    return precision, {name: builder.files(arch, name, precision) for name in runtimes}
