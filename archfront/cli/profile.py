from pathlib import Path
from typing import Annotated, Any

from typer import Option

from archfront.cli import options as o
from archfront.cli.printing import print_table
from archfront.common.errors import InputError
from archfront.common.files import validated, write_document
from archfront.common.messages import log


def profile(
    out: Annotated[Path | None, Option(help="The profile to write; profile.json by default.", metavar="FILE")] = None,
    kit: Annotated[
        Path | None, Option(help="Write a kit for another device to time, and no profile.", metavar="DIR")
    ] = None,
    timings: Annotated[
        Path | None, Option(help="Fit the profile to a CSV of whole networks' milliseconds.", metavar="FILE")
    ] = None,
    column: Annotated[str | None, Option(help="The column of --timings.", metavar="NAME")] = None,
    device: Annotated[str | None, Option(help="The device's name in reports.", metavar="NAME")] = None,
    runtime: Annotated[
        str | None, Option(help="onnxruntime (the default) or torch; with --timings, any name.", metavar="NAME")
    ] = None,
    provider: Annotated[
        str | None, Option(help="An execution provider of ONNX Runtime, or torch's cpu or cuda.", metavar="NAME")
    ] = None,
    threads: Annotated[int | None, Option(help="1 by default.", metavar="N")] = None,
    batch: Annotated[int | None, Option(help="1 by default.", metavar="N")] = None,
    networks: Annotated[int, Option(help="How many whole networks to time.", metavar="N", min=10, max=10_000)] = 24,
    precision: o.Precision = None,
    space: o.Space = None,
    resolution: o.Resolution = None,
    width: o.Width = None,
    classes: o.Classes = None,
    stem: o.Stem = None,
    data: o.Data = None,
) -> None:
    """Make a device profile: by timing this machine, or from the timings of another device."""
    from archfront.backends.runtime import Runtime
    from archfront.common.folders import chosen_file
    from archfront.devices.kit import SCRIPT, TIMINGS, profile_from_timings, write_kit
    from archfront.devices.measure import calibration_networks, full_profile
    from archfront.problem.from_settings import chosen_space
    from archfront.problem.settings import ProblemSettings, make_settings
    from archfront.tables.architectures import read_architectures

    if kit and timings:
        raise InputError("--kit writes a kit and --timings reads what came back: give one of them")
    if column and not timings:
        raise InputError("--column belongs to --timings")
    file = read_architectures(timings) if timings else None
    flags = {
        "space": space or (file and file.space_name),
        "resolution": resolution,
        "width": width,
        "classes": classes,
        "stem": stem,
        "data": data,
    }
    chosen = chosen_space(make_settings(ProblemSettings, **o.given(flags)))
    stated: dict[str, Any] = o.given(
        {"name": runtime, "provider": provider, "precision": precision, "threads": threads, "batch": batch}
    )
    if kit:
        write_kit(kit, chosen, calibration_networks(chosen, networks))
        log.info(
            "On the device, run `python %s` in a copy of %s. Then: archfront profile --timings %s",
            SCRIPT.name,
            kit,
            TIMINGS,
        )
        return
    out = chosen_file(out, "profile.json", [timings] if timings else [])
    if file and timings:
        validated(Runtime, stated)
        made = profile_from_timings(file, chosen, column, device or column or timings.stem, stated)
    else:
        made = full_profile(
            chosen, validated(Runtime, ({"provider": "cpu"} if runtime == "torch" else {}) | stated), networks
        )
        made.device = device or made.device
    write_document(out, made)
    print_table(
        {
            "device": [made.device],
            "runtime": [str(made.runtime)],
            "networks": [made.networks],
            "spread": [made.spread],
            "error": [made.error],
        }
    )
    log.info("Wrote %s, for %s; pass it as --device-profile.", out, made.coverage)
