"""The winners' ONNX files, each with its card."""

import json

from archfront.backends.onnx_runtime import OnnxRuntime
from archfront.common.files import write_file
from archfront.reports.cards import card, weights_origin, winner_file
from archfront.store.run import StoredRun
from archfront.winners.builder import Builder


def write_winners(run: StoredRun, builder: Builder) -> None:
    builder.build(run.results.winners)
    files = []
    for number, arch in enumerate(run.results.winners, start=1):
        files.append(run.folder / winner_file(number))
        path = run.output(winner_file(number))
        write_file(path, OnnxRuntime().labelled(builder.onnx(arch), arch=arch, weights=weights_origin(run, arch)))
        write_file(path.with_suffix(".json"), json.dumps(card(run, arch), indent=1) + "\n")
    for path in (run.folder / "winners").glob("winner-*.onnx"):
        if path not in files and path.stem.removeprefix("winner-").isdigit():
            run.remove(path.with_suffix(".json"))
            run.remove(path)
