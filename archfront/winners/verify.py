"""The winners' own timings on a device that archfront does not run on."""

from pathlib import Path

import numpy as np

from archfront.common.errors import InputError, unknown_name
from archfront.common.messages import log
from archfront.devices.kit import read_timings, write_kit
from archfront.reports.files import require_front, write_outputs
from archfront.spaces.space import Space
from archfront.store.run import StoredRun
from archfront.tables.architectures import ArchitectureTable
from archfront.winners.builder import Builder
from archfront.winners.files import write_winners
from archfront.winners.selection import replace_failing_winners


def write_winners_kit(run: StoredRun, space: Space, folder: Path) -> None:
    if not run.results.winners:
        raise InputError(f"the run {run.folder} has no winners")
    write_kit(folder, space, np.array([space.parse(arch) for arch in run.results.winners]))


def record_timings(run: StoredRun, space: Space, file: ArchitectureTable, objective: str | None) -> None:
    if not run.latencies:
        raise InputError(f"the run {run.folder} has no latency to verify")
    if objective is None and len(run.latencies) > 1:
        raise InputError(f"say which latency was timed: --objective {' or '.join(run.latencies)}")
    if (name := objective or run.latencies[0]) not in run.latencies:
        raise unknown_name("latency", name, run.latencies)
    genes, milliseconds = read_timings(file, space, None)
    timed = dict(zip(space.texts(genes), milliseconds.tolist(), strict=True))
    if not timed.keys() & run.row_of.keys():
        raise InputError(
            f"{file.table.path} times no network of this run; write its kit with `{run.command('verify')} --kit FOLDER`"
        )
    for arch, value in timed.items():
        run.results.timed.setdefault(arch, {})[name] = value
    before, builder = run.results.winners, Builder(run, space)
    rows = [run.row_of[arch] for arch in before]
    if broken := int((run.goal.violation(run.best_known()[rows]) > 0).sum()):
        replace_failing_winners(run, builder.build)
        log.info("%d of the winners broke a constraint on the device, and gave way to the next.", broken)
    run.save()
    write_winners(run, builder)
    write_outputs(run)
    require_front(run)
