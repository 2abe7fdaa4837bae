"""`profile` and `verify`."""

from pathlib import Path
from typing import Literal

from archfront.api.arguments import (
    AnyPath,
    AnySpace,
    AnyTable,
    Numbers,
    Trust,
    optional_path,
    options_of,
    pandas,
)
from archfront.api.result import Result, located, refresh, result_of
from archfront.backends.catalogue import find_backend
from archfront.backends.runtime import Precision, Runtime
from archfront.common.errors import InputError
from archfront.common.files import validated, write_document
from archfront.common.folders import chosen_file, shell_path
from archfront.common.messages import log
from archfront.common.plugins import using
from archfront.devices import measure
from archfront.devices.kit import SCRIPT, TIMINGS, profile_from_timings, write_kit
from archfront.problem.from_settings import chosen_space
from archfront.problem.settings import ProblemSettings, make_settings
from archfront.store.run import writing
from archfront.tables.architectures import read_architectures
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
) -> "pandas.DataFrame":
    """Write a device profile, by timing this machine or from another device's `timings`, and return its one row.

    With `kit`, write networks for a device to time, and return the table that it is to fill in.
    """
    if kit and timings is not None:
        raise InputError("--kit writes a kit and --timings reads what came back: give one of them")
    if kit and precision not in (None, "float32"):
        raise InputError(
            f"a kit's files are float32, not {precision}: write it without --precision, convert its files "
            f"with the device's own tools, and give --precision {precision} with --timings"
        )
    if column and timings is None:
        raise InputError("--column belongs to --timings")
    if networks not in NETWORKS:
        raise InputError(f"--networks is {networks}, not from {NETWORKS[0]} to {NETWORKS[-1]}")
    file = None if timings is None else read_architectures(timings)
    sizes = {"resolution": resolution, "width": width, "classes": classes, "stem": stem}
    options = options_of({"space": space or (file and file.space_name), "data": data, **sizes})
    with using(options.objects):
        chosen = chosen_space(make_settings(ProblemSettings, **options.named))
    if folder := optional_path(kit):
        table = write_kit(folder, chosen, measure.calibration_networks(chosen, networks))
        _say_how_to_time(folder, "archfront profile")
        return pandas.DataFrame(table)
    path = chosen_file(optional_path(out), "profile.json", [file.table.path] if file else [])
    given = {"name": runtime, "provider": provider, "precision": precision, "threads": threads, "batch": batch}
    stated = options_of(given).named
    if file:
        validated(Runtime, stated)
        made = profile_from_timings(file, chosen, column, device or column or file.table.path.stem, stated)
    else:
        usual = {"provider": find_backend(runtime or Runtime().name).default_provider}
        made = measure.full_profile(chosen, validated(Runtime, usual | stated), networks)
        made.device = device or made.device
    write_document(path, made)
    log.info("Wrote the profile, for %s. Use it with --device-profile %s", made.coverage, shell_path(path))
    figures = made.model_dump(include={"networks", "spread", "error"})
    return pandas.DataFrame([{"device": made.device, "runtime": made.runtime.description, **figures}])


def verify(
    run: Result | AnyPath,
    *,
    kit: AnyPath | None = None,
    timings: "AnyTable | None" = None,
    objective: str | None = None,
    column: str | None = None,
    trust: Trust | None = None,
) -> Result:
    """Write a run's winners as a `kit`, or record their `timings`. One that breaks a limit gives way to the next."""
    if bool(kit) == (timings is not None):
        raise InputError("give --kit to write the winners for the device, or --timings with what it measured")
    if column and timings is None:
        raise InputError("--column belongs to --timings")
    folder, trusted = located(run, trust)
    with writing(folder) as stored:
        if kit:
            write_winners_kit(stored, stored.space(trusted), Path(kit))
            _say_how_to_time(Path(kit), stored.command("verify"))
        elif timings is not None:
            record_timings(stored, stored.space(trusted), read_architectures(timings), objective, column)
    refresh(run)
    return result_of(stored, trusted)


def _say_how_to_time(kit: Path, command: str) -> None:
    timings = shell_path(kit / TIMINGS)
    log.info(
        "On the device, run `python %s` in a copy of %s. Then: %s --timings %s", SCRIPT.name, kit, command, timings
    )
