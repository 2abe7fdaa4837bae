"""`archfront verify`: check the winners against timings taken on the target device."""

import shlex
from pathlib import Path

import numpy as np

from archfront.common.errors import InputError, unknown_name
from archfront.common.messages import log
from archfront.common.precision import Precision
from archfront.deploy.devices.kit import has_kit, read_timings, stated_in, write_kit
from archfront.deploy.devices.profile import DeviceProfile
from archfront.deploy.runtime import Runtime
from archfront.problem.options import TrainingOptions
from archfront.reports.cards import shipped_runtimes
from archfront.reports.files import require_front, write_outputs
from archfront.runs.strategy import strategy_of
from archfront.spaces.space import Space
from archfront.store.run import StoredRun
from archfront.tables.architectures import ArchitectureTable
from archfront.tables.table import Table
from archfront.winners.builder import Builder
from archfront.winners.files import write_winners
from archfront.winners.run_data import fitting_data
from archfront.winners.selection import replace_failing_winners

FARTHEST_FROM_PREDICTION = 30
"""The factor by which a timing may differ: more than a poor profile explains, less than a wrong unit's 1,000."""


def write_winners_kit(
    run: StoredRun, space: Space, folder: Path, objective: str | None, runtime: str | None, precision: Precision | None
) -> None:
    """Write the winners as a kit for timing on the device, by default in the profile's runtime and precision."""
    if not run.results.winners:
        raise InputError(f"the run {run.folder} has no winners")
    if objective and objective not in run.latencies:
        raise unknown_name("latency", objective, run.latencies)
    timed = [run.plan.profiles[name].runtime for name in ([objective] if objective else run.latencies)]
    names = [*filter(None, map(_kit_runtime, timed)), *shipped_runtimes(run)]
    is_int8 = "int8" in (timed[0].precision if timed else None, run.config.precision)
    genes = np.array([space.parse(arch) for arch in run.results.winners])
    write_kit(folder, space, genes, runtime or names[0], precision or ("int8" if is_int8 else "float32"))


def _kit_runtime(runtime: Runtime) -> str | None:
    """Return the name of a runtime's backend, if kits can be written for it."""
    name = runtime.backend_name
    return name if name and has_kit(name) else None


def _warn_if_timed_otherwise(table: Table, profile: DeviceProfile) -> None:
    runtimes = _kit_runtime(Runtime(name=stated_in(table, "runtime") or "")), _kit_runtime(profile.runtime)
    for found, wanted in (runtimes, (stated_in(table, "precision"), profile.runtime.precision)):
        if found and wanted and found != wanted:
            log.warning("these timings are in %s, and the profile of %s is in %s", found, profile.device, wanted)


def record_timings(
    run: StoredRun, space: Space, file: ArchitectureTable, objective: str | None, column: str | None, data: str | None
) -> None:
    """Store the device's timings, and replace each winner that breaks a limit by the next best network."""
    if not run.latencies:
        raise InputError(f"the run {run.folder} has no latency to verify")
    if objective is None and len(run.latencies) > 1:
        raise InputError(f"say which latency was timed: --objective {' or '.join(map(shlex.quote, run.latencies))}")
    if (name := objective or run.latencies[0]) not in run.latencies:
        raise unknown_name("latency", name, run.latencies)
    genes, milliseconds = read_timings(file, space, column)
    _warn_if_timed_otherwise(file.table, run.plan.profiles[name])
    archs = np.array(space.texts(genes))
    _require_plausible(run, name, archs.tolist(), milliseconds.tolist(), file.table.path)
    timed = {arch: float(np.median(milliseconds[archs == arch])) for arch in archs.tolist()}
    if len(timed) < len(archs):
        log.info("A network that was timed in several rows takes their median.")
    if not timed.keys() & run.row_of.keys():
        raise InputError(
            f"{file.table.path} times no network of this run; write its kit with `{run.command('verify')} --kit FOLDER`"
        )
    for arch, value in timed.items():
        run.results.timed.setdefault(arch, {})[name] = value
    before, builder = run.results.winners, Builder(run, space)
    rows = [run.row_of[arch] for arch in before]
    with run.transaction():
        if broken := int((run.goal.violation(run.best_known()[rows]) > 0).sum()):
            replace_failing_winners(run, builder.build, space, strategy_of(run, space).pick)
            log.info("%d of the winners broke a constraint on the device, and were replaced by the next best.", broken)
            _train_replacements(run, space, before, data)
        write_winners(run, builder)
        write_outputs(run)
    require_front(run)


def _train_replacements(run: StoredRun, space: Space, before: list[str], source: str | None) -> None:
    """Train a new winner for each trained winner that was replaced, with the same start and epochs."""
    known, winners = run.results.trained, run.results.winners
    left = [arch for arch in before if arch in known and arch not in winners]
    if not (new := [arch for arch in winners if arch not in before and arch not in known][: len(left)]):
        return
    from archfront.winners import trained

    log.info("Training the new winners (%d) in the same way as those that they replace.", len(new))
    data = fitting_data(run, TrainingOptions(data=source), left[0])
    trained.require_same_classes(known[left[0]], data, "Give --data the images that the run was trained on")
    counts_epochs = strategy_of(run, space).default_epochs(data) is not None
    epochs = max(known[arch].epochs for arch in left) if counts_epochs else run.config.epochs
    weights = trained.source_in_run(run, space, space.parse_all(new), data, known[left[0]].started_from)
    trained.train_and_store(run, weights, new, epochs, map)


def _require_plausible(run: StoredRun, name: str, archs: list[str], milliseconds: list[float], path: Path) -> None:
    """Raise InputError if a timing is so far from its prediction that its unit or device must be wrong."""
    pairs = [
        (run.figures(arch).get(name, np.nan), measured) for arch, measured in zip(archs, milliseconds, strict=True)
    ]
    if odd := [pair for pair in pairs if max(pair) > FARTHEST_FROM_PREDICTION * min(pair) > 0]:
        predicted, measured = odd[0]
        unit = "seconds" if measured < predicted else "microseconds"
        raise InputError(
            f"{path} has {measured:g} for a network that should take about {predicted:.3g} ms on "
            f"{run.plan.profiles[name].device}. If that is in {unit}, convert it to milliseconds; "
            "if it is of another device, make a profile of that one"
        )
