from typing import Annotated

from typer import Option

from archfront.cli import options as o
from archfront.cli.printing import print_run


def resume(
    folder: o.Run,
    budget: Annotated[int | None, Option(help="Extend the run to this many evaluations.", metavar="N", min=1)] = None,
    trust: o.Trust = None,
    workers: o.Workers = None,
    ray_address: o.RayAddress = None,
) -> None:
    """Finish a run that was stopped, or extend one."""
    from archfront.runs.driver import resume_run

    print_run(resume_run(folder, budget, trust or (), workers=workers, ray_address=ray_address))
