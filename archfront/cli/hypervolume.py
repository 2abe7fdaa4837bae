from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from archfront.cli import options as o
from archfront.cli.select import Columns
from archfront.common.amounts import parse_amount
from archfront.common.errors import InputError
from archfront.common.messages import log
from archfront.tables.points import read_points


def hypervolume(
    file: Annotated[Path, Argument(help="Any table of numbers, with a header.")],
    ref: Annotated[str, Option(help="The reference point, in the table's own units and signs.", metavar="A,B,…")],
    objectives: Columns = None,
    maximize: o.Maximize = None,
) -> None:
    """The hypervolume of a table's rows: exact where that is quick, and otherwise estimated."""
    from archfront.evolution.hypervolume import hypervolume as volume_of

    points, reference = (
        read_points(file, objectives or (), maximize or ()),
        np.array([*map(parse_amount, ref.split(","))]),
    )
    if len(reference) != len(points.names) or not np.isfinite(reference).all():
        raise InputError(f"--ref needs {len(points.names)} finite numbers, one for each of {', '.join(points.names)}")
    if not (points.costs < reference * points.signs).all(axis=1).any():
        log.warning("no point dominates the reference; columns are minimised unless named in --maximize")
    volume = volume_of(points.costs, reference * points.signs)
    log.info("The hypervolume in %s is %s.", ", ".join(points.names), "exact" if volume.exact else "estimated")
    print(volume.value)
