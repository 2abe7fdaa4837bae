"""`profile` and `verify`."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archfront.api.command import command
from archfront.api.stored_run import RunArgument, TrustOption, reload
from archfront.common.errors import InputError
from archfront.common.files import validated, write_document
from archfront.common.folders import output_file, shell_path, user_path
from archfront.common.messages import log
from archfront.problem.option_types import AnyTable, OptionalPath, Options, Parsed, as_list, flag
from archfront.problem.options import DataOption, ProblemOptions, RuntimeOptions, SpaceOptions

if TYPE_CHECKING:
    import pandas

    from archfront.api.result import Result
    from archfront.tables.architectures import ArchitectureTable


class KitOptions(Options):
    """A kit for another device to time, and the timings that come back."""

    kit: OptionalPath = flag("Write networks to this folder, for another device to time.", "FOLDER")
    timings: Parsed[AnyTable, Any] = flag(
        "The kit's timings.csv filled in, any CSV of milliseconds, or the log of a runtime's own benchmark.", "FILE"
    )
    column: str | None = flag("The column of --timings.", "NAME")

    def logs(self) -> list[Path]:
        """Return the benchmark logs that `timings` names. With logs, `kit` says which kit was timed."""
        from archfront.deploy.devices.benchmark_logs import log_files

        return log_files(user_path(self.timings)) if isinstance(self.timings, str | Path) else []

    def read_timings(self) -> "ArchitectureTable | None":
        """Read `timings`, or return None if a kit is to be written or this machine timed."""
        import pandas

        from archfront.deploy.devices.benchmark_logs import logged_timings
        from archfront.tables.architectures import read_architectures

        if self.timings is None:
            if self.column:
                raise InputError("--column belongs to --timings")
            return None
        if logs := self.logs():
            return read_architectures(pandas.DataFrame(logged_timings(logs, self.kit)))
        if self.kit:
            raise InputError("--kit writes a kit and --timings reads what came back: give one of them")
        return read_architectures(self.timings)


class ProfileOptions(KitOptions, RuntimeOptions, SpaceOptions):
    """The options of `profile`."""

    out: OptionalPath = flag("The profile to write; profile.json by default.", "FILE")
    device: str | None = flag("The device's name in reports.", "NAME")
    provider: str | None = flag("An execution provider of ONNX Runtime, or torch's cpu or cuda.", "NAME")
    threads: int | None = flag("1 by default.", "N")
    batch: int | None = flag("1 by default.", "N")
    networks: int = flag("How many whole networks to time; 24 by default.", "N", default=24, ge=10, le=10_000)


@command(ProfileOptions)
def profile(options: ProfileOptions) -> "pandas.DataFrame":
    """Make a device profile: by timing this machine, or from the timings of another device.

    With `--timings`, `--runtime` may be any name.

    Returns:
        One row that describes the profile; or with `kit`, the table that the device is to fill in.

    Example:
        >>> archfront.profile(kit="kit", runtime="litert")
        >>> archfront.profile(timings="kit/timings.csv", device="Pixel 8", out="pixel.json")
    """
    import pandas

    from archfront.deploy.backends.catalogue import find_backend
    from archfront.deploy.devices import measure
    from archfront.deploy.devices.kit import profile_from_timings, timed_space, write_kit
    from archfront.deploy.runtime import Runtime
    from archfront.problem.resolve import chosen_space

    file, given = options.read_timings(), SpaceOptions.taken_from(options)
    space_name = options.space or (timed_space(file) if file else None)
    space = chosen_space(ProblemOptions.taken_from(given).changed(space=space_name))
    stated = {"name": options.runtime} | options.model_dump(include={"provider", "precision", "threads", "batch"})
    stated = {name: value for name, value in stated.items() if value is not None}
    runtime = validated(Runtime, stated)
    if options.kit and not file:
        genes = measure.calibration_networks(space, options.networks)
        table = write_kit(options.kit, space, genes, runtime.name, runtime.precision)
        _say_how_to_time(options.kit, shlex.join(["archfront", "profile", *_as_flags(given)]))
        return pandas.DataFrame(table)
    sources = options.logs() or ([file.table.path] if file else [])
    path = output_file(options.out, "profile.json", sources)
    if file:
        device = options.device or options.column or sources[0].stem
        made = profile_from_timings(file, space, options.column, device, stated)
    else:
        provider = options.provider or find_backend(runtime.name).default_provider
        made = measure.full_profile(space, runtime.model_copy(update={"provider": provider}), options.networks)
        made.device = options.device or made.device
    write_document(path, made)
    log.info(
        "Wrote the profile, for %s. Use it with `archfront search --device-profile %s`", made.coverage, shell_path(path)
    )
    figures = made.model_dump(include={"networks", "spread", "error"})
    return pandas.DataFrame([{"device": made.device, "runtime": made.runtime.description, **figures}])


class VerifyOptions(RunArgument, KitOptions, RuntimeOptions, DataOption, TrustOption):
    """The options of `verify`."""

    objective: str | None = flag("The latency_NAME that was timed, where there are several.", "NAME")


@command(VerifyOptions)
def verify(options: VerifyOptions) -> "Result":
    """Time a run's winners on their own device. One that breaks a constraint is replaced by the next best.

    A kit is written in the runtime and the precision of the run's profile, unless others are given.

    Returns:
        The run.

    Example:
        >>> archfront.verify(result, kit="winners-kit")
        >>> archfront.verify(result, timings="winners-kit/timings.csv").winners
    """
    from archfront.api.result import Result
    from archfront.runs.verify import record_timings, write_winners_kit
    from archfront.store.run import writing

    if options.kit is None and options.timings is None:
        raise InputError("give --kit to write the winners for the device, or --timings with what it measured")
    folder, trusted = options.locate(options.run)
    with writing(folder) as run:
        if file := options.read_timings():
            record_timings(run, run.space(trusted), file, options.objective, options.column, options.data)
        elif options.kit:
            write_winners_kit(
                run, run.space(trusted), options.kit, options.objective, options.runtime, options.precision
            )
            _say_how_to_time(options.kit, run.command("verify"))
    reload(options.run)
    return Result.of(run, trusted)


def _as_flags(options: Options) -> Iterator[str]:
    """Spell the options that were given as a command takes them."""
    for name, value in options.model_dump(exclude_unset=True).items():
        if isinstance(value, bool):
            yield f"--{name}" if value else f"--no-{name}"
        else:
            parts = ("x".join(map(str, part)) if isinstance(part, tuple) else str(part) for part in as_list(value))
            yield from (f"--{name}", ",".join(parts))


def _say_how_to_time(kit: Path, next_command: str) -> None:
    from archfront.deploy.devices.kit import BENCHMARK, SCRIPT, TIMINGS

    timings = shell_path(kit / TIMINGS)
    log.info(
        "On the device, run `python %s` in a copy of %s. Then: %s --timings %s", SCRIPT.name, kit, next_command, timings
    )
    if (kit / BENCHMARK).exists():
        log.info(
            "Without Python: `sh %s > timings.log` runs the runtime's own benchmark, and --timings reads that.",
            BENCHMARK,
        )
