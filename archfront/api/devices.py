"""`profile` and `verify`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from archfront.api.arguments import (
    AnyPath,
    AnySpace,
    AnyTable,
    Numbers,
    Trust,
    optional_path,
    options_of,
    pandas,
    several,
)
from archfront.api.result import Result, located, refresh, result_of
from archfront.common.errors import InputError
from archfront.common.files import validated, write_document
from archfront.common.folders import chosen_file, shell_path, user_path
from archfront.common.messages import log
from archfront.common.plugins import using
from archfront.deploy.backends.catalogue import find_backend
from archfront.deploy.backends.runtime import Precision, Runtime
from archfront.deploy.devices import measure
from archfront.deploy.devices.benchmark_logs import log_files, logged_timings
from archfront.deploy.devices.kit import BENCHMARK, SCRIPT, TIMINGS, profile_from_timings, timed_space, write_kit
from archfront.problem.from_settings import chosen_space
from archfront.problem.settings import ProblemSettings, make_settings
from archfront.store.run import writing
from archfront.tables.architectures import ArchitectureTable, read_architectures
from archfront.winners.verify import record_timings, write_winners_kit

NETWORKS = range(10, 10_001)


def profile(
    *,
    out: AnyPath | None = None,
    kit: AnyPath | None = None,
    timings: "AnyTable | None" = None,
    column: str | None = None,
    device: str | None = None,
    runtime: str | None = None,
    provider: str | None = None,
    threads: int | None = None,
    batch: int | None = None,
    networks: int = 24,
    precision: Precision | None = None,
    space: AnySpace | None = None,
    resolution: Numbers | None = None,
    width: Numbers | None = None,
    classes: int | None = None,
    stem: Literal["imagenet", "cifar"] | None = None,
    data: AnyPath | None = None,
    imagenet: bool | None = None,
) -> "pandas.DataFrame":
    """Write a device profile, by timing this machine or from another device's `timings`, and return its one row.

    With `kit`, write networks for a device to time, and return the table that it is to fill in. `timings` may also be
    the log of a runtime's own benchmark, or a folder of logs, and `kit` then says which kit was timed.
    """
    logs = _logs_of(timings)
    if kit and timings is not None and not logs:
        raise InputError("--kit writes a kit and --timings reads what came back: give one of them")
    if column and timings is None:
        raise InputError("--column belongs to --timings")
    if networks not in NETWORKS:
        raise InputError(f"--networks is {networks}, not from {NETWORKS[0]} to {NETWORKS[-1]}")
    file = None if timings is None else _timed_networks(timings, logs, kit)
    sizes = {"resolution": resolution, "width": width, "classes": classes, "stem": stem}
    options = options_of({"space": space or (file and timed_space(file)), "data": data, "imagenet": imagenet, **sizes})
    with using(options.objects):
        chosen = chosen_space(make_settings(ProblemSettings, **options.named))
    if not file and (folder := optional_path(kit)):
        genes = measure.calibration_networks(chosen, networks)
        table = write_kit(folder, chosen, genes, runtime or Runtime().name, precision or "float32")
        _say_how_to_time(folder, shlex.join(["archfront", "profile", *_flags(options.named)]))
        return pandas.DataFrame(table)
    path = chosen_file(optional_path(out), "profile.json", logs or ([file.table.path] if file else []))
    given = {"name": runtime, "provider": provider, "precision": precision, "threads": threads, "batch": batch}
    stated = options_of(given).named
    if file:
        validated(Runtime, stated)
        made = profile_from_timings(
            file, chosen, column, device or column or (logs or [file.table.path])[0].stem, stated
        )
    else:
        usual = {"provider": find_backend(runtime or Runtime().name).default_provider}
        made = measure.full_profile(chosen, validated(Runtime, usual | stated), networks)
        made.device = device or made.device
    write_document(path, made)
    log.info(
        "Wrote the profile, for %s. Use it with `archfront search --device-profile %s`", made.coverage, shell_path(path)
    )
    figures = made.model_dump(include={"networks", "spread", "error"})
    return pandas.DataFrame([{"device": made.device, "runtime": made.runtime.description, **figures}])


def verify(
    run: Result | AnyPath,
    *,
    kit: AnyPath | None = None,
    timings: "AnyTable | None" = None,
    objective: str | None = None,
    column: str | None = None,
    runtime: str | None = None,
    precision: Precision | None = None,
    data: AnyPath | None = None,
    trust: Trust | None = None,
) -> Result:
    """Write a run's winners as a `kit`, or record their `timings`. One that breaks a limit gives way to the next."""
    logs = _logs_of(timings)
    if bool(kit) == (timings is not None) and not logs:
        raise InputError("give --kit to write the winners for the device, or --timings with what it measured")
    if column and timings is None:
        raise InputError("--column belongs to --timings")
    folder, trusted = located(run, trust)
    with writing(folder) as stored:
        if timings is not None:
            file, images = _timed_networks(timings, logs, kit), None if data is None else str(data)
            record_timings(stored, stored.space(trusted), file, objective, column, images)
        elif kit:
            write_winners_kit(stored, stored.space(trusted), user_path(kit), objective, runtime, precision)
            _say_how_to_time(user_path(kit), stored.command("verify"))
    refresh(run)
    return result_of(stored, trusted)


def _logs_of(timings: "AnyTable | None") -> list[Path]:
    return log_files(user_path(timings)) if isinstance(timings, str | Path) else []


def _timed_networks(timings: "AnyTable", logs: list[Path], kit: AnyPath | None) -> ArchitectureTable:
    return read_architectures(pandas.DataFrame(logged_timings(logs, optional_path(kit))) if logs else timings)


def _flags(options: dict[str, Any]) -> Iterator[str]:
    """Spell options as a command takes them."""
    for name, value in options.items():
        if isinstance(value, bool):
            yield f"--{name}" if value else f"--no-{name}"
        else:
            parts = ("x".join(map(str, each)) if isinstance(each, tuple) else str(each) for each in several(value))
            yield from (f"--{name}", ",".join(parts))


def _say_how_to_time(kit: Path, command: str) -> None:
    timings = shell_path(kit / TIMINGS)
    log.info(
        "On the device, run `python %s` in a copy of %s. Then: %s --timings %s", SCRIPT.name, kit, command, timings
    )
    if (kit / BENCHMARK).exists():
        log.info(
            "Without Python: `sh %s > timings.log` runs the runtime's own benchmark, and --timings reads that.",
            BENCHMARK,
        )
