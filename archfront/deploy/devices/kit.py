"""Kits: network files with a timing script, for a device that cannot run archfront, and the timings that come back."""

import re
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError
from archfront.common.files import write_file
from archfront.common.messages import log, progress
from archfront.common.precision import Precision
from archfront.deploy import time_networks
from archfront.deploy.backends.catalogue import DEFAULT_BACKEND, every_backend, find_backend
from archfront.deploy.devices.measure import warn_if_unreliable
from archfront.deploy.devices.profile import DeviceProfile, network_terms
from archfront.deploy.runtime import BYTES, Runtime
from archfront.deploy.spec import untrained
from archfront.network.layout import Genes
from archfront.spaces.catalogue import recognise
from archfront.spaces.space import Space
from archfront.tables.architectures import ArchitectureTable
from archfront.tables.cell_numbers import MISSING
from archfront.tables.table import Table, normalised_name
from archfront.tables.writer import Columns, csv_text

TIMINGS = "timings.csv"
SCRIPT = Path(time_networks.__file__)
BENCHMARK = "benchmark.sh"
_BENCHMARK_HEAD = 'cd "$(dirname "$0")"\nPATH=".:..:$PATH"\nexport ORT_DISABLE_TELEMETRY=1\n'
MIN_NETWORKS = 10
CONDITIONS = ("runtime", "provider", "threads", "precision")
"""The columns of a timings table that must have one value in all rows."""
MAX_MACS_PER_MS = 3e9

_OTHER_UNIT = re.compile(r"(^|[_(\[/])(s|secs?|seconds|[uμn]s|(micro|nano)seconds|fps)[)\]]?$")


class Timings(NamedTuple):
    """A batch of architectures and the time of each."""

    genes: Genes
    milliseconds: NDArray[np.float64]


def has_kit(backend: str) -> bool:
    """Return whether the script of a kit can run this backend's files."""
    return backend == DEFAULT_BACKEND or bool(every_backend()[backend].runner)


def write_kit(folder: Path, space: Space, genes: Genes, runtime: str, precision: Precision) -> Columns:
    """Write a file for each architecture, the scripts that time them, and an empty timings table. Return the table."""
    backend = find_backend(runtime)
    if not has_kit(runtime):
        raise InputError(f"there is no kit for {runtime}; time its networks as you like, and give --timings a CSV")
    if precision not in backend.precisions:
        raise InputError(f"a kit's files are {' or '.join(backend.precisions)}, not {precision}")
    if (folder / TIMINGS).exists():
        raise InputError(f"{folder} already holds a kit, whose timings would be lost; choose another folder")
    files, commands = [], []
    with progress("Writing the kit", len(genes)) as advance:
        for number, row in enumerate(genes, start=1):
            spec = untrained(space.layout(row), row)
            files.append(backend.save(backend.write(spec.at(precision)), folder / f"network-{number}").name)
            if command := backend.benchmark(files[-1], spec.input_shape):
                commands.append(f"echo {files[-1]}; {command} 2>&1\n")
            advance(1)
    write_file(folder / SCRIPT.name, SCRIPT.read_bytes())
    if backend.runner:
        write_file(folder / "runner.py", Path(str(import_module(backend.runner).__file__)).read_bytes())
    if commands:
        write_file(folder / BENCHMARK, _BENCHMARK_HEAD + "".join(commands))
    table: Columns = {"file": files, "arch": space.texts(genes), "latency": [None] * len(files)}
    if (runtime, precision) != (DEFAULT_BACKEND, "float32"):
        table |= {"runtime": [runtime] * len(files), "precision": [precision] * len(files)}
    write_file(folder / TIMINGS, csv_text(table))
    return table


def stated_in(table: Table, name: str) -> str | None:
    """Return the value of one of `CONDITIONS` in a timings table, if it has one. Mixed values are refused."""
    if (index := table.find(name)) is None:
        return None
    stated = [cell.removesuffix(".0") for row in table.rows if (cell := row[index]).casefold() not in MISSING]
    if len(distinct := list(dict.fromkeys(stated))) > 1:
        raise InputError(
            f"the timings differ in their {name} ({distinct[0]} and {distinct[1]}), so they are not of one device "
            "and one setting; give each set separately"
        )
    return next(iter(distinct), None)


def read_timings(file: ArchitectureTable, space: Space, column: str | None) -> Timings:
    """Read the rows of a table that have a timing, and check that they are plausible milliseconds."""
    table = file.table
    index = table.column(column) if column else _latency_column(table)
    if _OTHER_UNIT.search(normalised_name(table.header[index])):
        raise InputError(f"{table.path}: the column {table.header[index]!r} is not in milliseconds; convert it")
    table.require_unit(index, "ms")
    milliseconds = table.numbers(index, allow_missing=True)
    if (milliseconds <= 0).any():
        raise table.error(int((milliseconds <= 0).argmax()), index, "is not a time in milliseconds")
    if not (timed := ~np.isnan(milliseconds)).any():
        raise InputError(f"{table.path} has no timings in its column {table.header[index]!r} yet")
    if not timed.all():
        log.warning("%d rows of %s have no timing, and are left out", (~timed).sum(), table.path)
    for name in CONDITIONS:
        stated_in(table, name)
    genes = file.genes(space)[timed]
    macs = space.summed(lambda block: (block.macs,))(genes)[:, 0]
    if np.median(macs / milliseconds[timed]) > MAX_MACS_PER_MS:
        log.warning("the timings of %s are quicker than devices are; if they are seconds, convert them", table.path)
    return Timings(genes, milliseconds[timed])


def profile_from_timings(
    file: ArchitectureTable, space: Space, column: str | None, device: str, stated: dict[str, object]
) -> DeviceProfile:
    """Fit a device profile to a table of whole networks' timings.

    `stated` holds the `Runtime` fields that the user gave. They override those that the kit's script recorded.
    """
    from archfront.deploy.devices.latency_fit import cross_validation_error, fit_networks

    genes, milliseconds = read_timings(file, space, column)
    if (count := len(np.unique(genes, axis=0))) < MIN_NETWORKS:
        raise InputError(f"a profile needs the timings of {MIN_NETWORKS} or more networks, and there are {count}")
    table, terms = file.table, network_terms(space, None)(genes)
    runtime: dict[str, object] = {"name": "runtime not stated", "provider": "", "threads": None, "batch": None}
    if name := stated_in(table, "runtime"):
        runtime |= {"name": name, "provider": stated_in(table, "provider") or "", "batch": 1}
    precision = stated_in(table, "precision") or ("float32" if table.find("file") is not None else None)
    if precision in BYTES:
        runtime["precision"] = precision
        if (claimed := stated.get("precision", precision)) != precision:
            log.warning("the kit is timed in %s, so --precision %s is true only if you made it so", precision, claimed)
    if threads := _median(table, "threads"):
        runtime["threads"] = round(threads)
    axes = {name: tuple(np.unique(values).tolist()) for name, values in space.axis_values(genes).items()}
    profile = DeviceProfile(
        device=device,
        runtime=Runtime.model_validate(runtime | stated),
        space=space.name,
        resolutions=axes["resolution"],
        widths=axes.get("width"),
        method="networks",
        networks=len(genes),
        spread=_median(table, "spread"),
        error=cross_validation_error(fit_networks, terms, milliseconds),
        model=fit_networks(terms, milliseconds),
    )
    warn_if_unreliable(profile, remedy="Time them again on an idle device, or time more networks")
    return profile


def timed_space(file: ArchitectureTable) -> str:
    """Return the name of the space that a table's timings cover: `timm:NAME` if all rows come from one timm model."""
    models = {known.timm_model for row in file.table.rows if (known := recognise(row[file.column]))} - {None}
    return f"timm:{models.pop()}" if len(models) == 1 else file.space_name


def _latency_column(table: Table) -> int:
    """Return the index of the column named `latency`, or else of the only numeric one if it is named like a time."""
    if (index := table.find("latency")) is not None:
        return index
    columns = [
        index for index in table.numeric_columns() if normalised_name(table.header[index]) not in ("spread", "threads")
    ]
    if len(columns) != 1 or not re.search(
        "(^|[^a-z])ms|laten|time|^column_", normalised_name(table.header[columns[0]])
    ):
        names = ", ".join(table.header[index] for index in columns) or "it has no column of numbers"
        raise InputError(f"{table.path} has no column named latency; say which to use with --column ({names})")
    return columns[0]


def _median(table: Table, name: str) -> float | None:
    if (index := table.find(name)) is None:
        return None
    values = table.numbers(index, allow_missing=True)
    return None if np.isnan(values).all() else float(np.nanmedian(values))
