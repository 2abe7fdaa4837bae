from pathlib import Path
from typing import Annotated

from typer import Option

from archfront.cli import options as o
from archfront.cli.printing import print_run
from archfront.common.errors import InputError
from archfront.common.messages import log


def verify(
    folder: o.Run,
    kit: Annotated[
        Path | None, Option(help="Write the winners as a kit, for the device to time.", metavar="FOLDER")
    ] = None,
    timings: Annotated[Path | None, Option(help="The kit's timings.csv, filled in.", metavar="FILE")] = None,
    objective: Annotated[
        str | None, Option(help="The latency_NAME that was timed, where there are several.", metavar="NAME")
    ] = None,
    trust: o.Trust = None,
) -> None:
    """Time a run's winners on their own device. One that breaks a constraint gives way to the next."""
    from archfront.store.run import writing
    from archfront.winners.verify import record_timings, write_winners_kit

    if bool(kit) == bool(timings):
        raise InputError("give --kit to write the winners for the device, or --timings with what it measured")
    with writing(folder) as run:
        if kit:
            write_winners_kit(run, run.space(trust or ()), kit)
            log.info(
                "On the device, run `python time_networks.py` in a copy of %s. Then: %s --timings timings.csv",
                kit,
                run.command("verify"),
            )
        elif timings:
            record_timings(run, run.space(trust or ()), timings, objective)
            print_run(run)
