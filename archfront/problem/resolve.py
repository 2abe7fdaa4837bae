"""Turn options into a `Problem`: read the files that they name, and fill in every default."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from archfront.common.amounts import readable
from archfront.common.errors import InputError, unknown_name
from archfront.common.messages import advice, log, notice
from archfront.common.sizes import sides, square_side
from archfront.datasets.balance import BALANCED
from archfront.datasets.images import Data
from archfront.datasets.sources import load_data
from archfront.deploy.backends.catalogue import every_backend
from archfront.deploy.runtime import Runtime
from archfront.network.layout import Genes, Layout
from archfront.objectives.catalogue import BUILT_IN, COSTS, QUALITIES, default_objectives
from archfront.objectives.columns import SourceTable, TableColumns
from archfront.objectives.graph import GRAPH_SCORES
from archfront.objectives.objective import Context
from archfront.problem.config import ProblemConfig
from archfront.problem.options import ProblemOptions, SpaceOptions
from archfront.problem.problem import Problem, split_rank_sums
from archfront.problem.profiles import Profiles, check_runtime, expand_latency, read_profiles, within_profiles
from archfront.problem.told import told_names
from archfront.spaces.catalogue import DEFAULT_SPACE, find_space, make_space, recognise
from archfront.spaces.space import Space, SurrogateSize
from archfront.tables.architectures import ArchitectureTable, read_architectures
from archfront.tables.published import table_path
from archfront.tables.reader import MAX_OBJECTIVES
from archfront.weights.catalogue import source_of

SMALLEST_INPUT = 32


def search_problem(
    options: ProblemOptions, folder: Path | None = None, *, is_study: bool = False, data: Data | None = None
) -> Problem:
    """Make the problem of a new search. `folder` is where it may keep shared weights.

    In a study, the objectives that archfront cannot compute are the user's to tell. `data` spares loading
    the images again.
    """
    tables = _read_tables(options)
    if tables:
        options = _with_stated(options, tables[0])
    options = options.changed(space=options.space or (tables[0].space_name if tables else DEFAULT_SPACE))
    options, context = _read_inputs(options, folder, data)
    options = within_profiles(options, context.space, context.profiles.values())
    context = replace(context, space=_space_for(options, context.data))
    options, columns = _with_objectives(options, context, tables, is_study=is_study)
    parts = split_rank_sums(options.column_names, columns)
    quality = set(parts) - {*COSTS, *context.profiles}
    options = _with_default_maxima(options, context.space)
    if quality <= set(GRAPH_SCORES) and not any(map(columns.find, parts)):
        options = _with_one_resolution(options, context.space)
        if len(quality) == 1 and (warning := context.space.misleading_scores.get(min(quality))):
            log.warning(warning + advice("--objectives", ". Add top1_pred or graph_score to {}"))
    if context.data and not options.resolution and quality & {"top1", BALANCED}:
        rewarded = source_of(context.space).rewarded_resolutions(context.space, context.data, options.weights)
        options = options.changed(resolution=rewarded)
    return Problem(ProblemConfig.complete(options), replace(context, space=_space_for(options, context.data)), columns)


def stored_problem(config: ProblemConfig, data: Data | None, profiles: Profiles, folder: Path) -> Problem:
    """Make the problem of a run that has begun, with the device profiles that it stored."""
    context = _context(config, data, profiles, folder)
    return Problem(config, context, _table_columns(config, context.space, _read_tables(config)))


def scoring_problem(options: ProblemOptions, file: ArchitectureTable) -> tuple[Problem, Genes]:
    """Make the problem that scores a file's architectures, and return it with their genes."""
    if file.lacks_resolution and options.resolution:
        sizes = [square_side(size, "a net.config") for size in options.resolution]
        file, options = file.at_resolution(sizes), options.changed(resolution=None)
    options = _with_stated(options, file)
    given_axes = [axis for axis in ("resolution", "width") if getattr(options, axis)]
    options, context = _read_inputs(options.changed(space=options.space or file.space_name))
    genes = file.genes(context.space)
    _require_given_sizes(context.space, genes, given_axes, file.table.path)
    context = replace(context, architectures=genes)
    options, columns = _with_objectives(options, context, _read_tables(options))
    return Problem(ProblemConfig.complete(options), context, columns), genes


def chosen_space(options: ProblemOptions) -> Space:
    """Make the space that the options name, with the classes and the input size of their images."""
    return _read_inputs(options)[1].space


def space_of(options: SpaceOptions, classes: int | None, *, small_images: bool = False) -> Space:
    """Make the space that the options name, without reading any images."""
    return make_space(
        find_space(options.space, imagenet=bool(options.imagenet)),
        resolutions=options.resolution and tuple(sorted(set(options.resolution), key=sides)),
        channels=options.channels,
        widths=options.width and tuple(sorted(set(options.width))),
        classes=classes,
        stem=options.stem,
        small_images=small_images,
    )


def _space_for(options: SpaceOptions, data: Data | None) -> Space:
    if not data:
        return space_of(options, options.classes)
    if options.classes not in (None, len(data.classes)):
        raise InputError(f"--classes is {options.classes}, but {data.name} has {len(data.classes)}")
    return space_of(options, len(data.classes), small_images=data.is_small)


def _read_tables(options: ProblemOptions) -> list[ArchitectureTable]:
    return [read_architectures(table_path(name)) for name in options.table]


def _table_columns(options: ProblemOptions, space: Space, tables: list[ArchitectureTable]) -> TableColumns:
    sources = [SourceTable(label, table, space) for label, table in zip(options.table, tables, strict=True)]
    return TableColumns(sources, options.maximize, options.missing)


def _with_stated(options: ProblemOptions, file: ArchitectureTable) -> ProblemOptions:
    """Fill open options with what a file says of its networks. Images bring their own classes."""
    stated = {name: value for name, value in file.stated.items() if getattr(options, name) is None}
    if options.data:
        stated.pop("classes", None)
    first = recognise(file.table.rows[0][file.column])
    if options.imagenet is None and first and first.imagenet:
        options = options.changed(imagenet=True)
    if stated:
        flags = ", ".join(f"{name} {np.squeeze(value)}" for name, value in stated.items())
        notice(f"{file.table.path} implies {flags}")
    return options.changed(**stated)


def _read_inputs(
    options: ProblemOptions, folder: Path | None = None, data: Data | None = None
) -> tuple[ProblemOptions, Context]:
    """Read the device profiles and the images, and fill in the options that follow from them."""
    kind, profiles = find_space(options.space), read_profiles(options.device_profile)
    if options.data and not data:
        data = load_data(
            options.data, options.seed, imagenet=options.imagenet, reading=options.reading, mirror=options.mirror
        ).requiring(options.min)
        if data.is_imagenet:
            options = options.changed(imagenet=True)
            _note_missing_classes(data)
        if data.is_small and not options.resolution and kind.adapts_to_small_images():
            options = options.changed(resolution=(max(SMALLEST_INPUT, data.image_size),))
    if not data and (options.weights or options.epochs is not None):
        raise InputError("--weights and --epochs are for measuring accuracy, which needs --data")
    check_runtime(options, profiles)
    runtime = options.runtime or Runtime().name
    backend = every_backend()[runtime]
    timed_in = next((profile.runtime.precision for profile in profiles.values() if profile), backend.default_precision)
    options = options.changed(precision=options.precision or timed_in, runtime=runtime)
    if backend.is_for_microcontrollers and not options.resolution and not options.imagenet:
        options = options.changed(resolution=kind.microcontroller_resolutions)
    context = _context(options, data, profiles, folder)
    backend.require_layers(_extreme_layouts(context.space))
    return options, context


def _extreme_layouts(space: Space) -> Iterator[Layout]:
    """Yield the layouts of the smallest and the largest network, which hold every kind of layer between them."""
    for genes in space.extremes():
        yield space.layout(genes)


def _context(options: ProblemOptions, data: Data | None, profiles: Profiles, folder: Path | None) -> Context:
    assert options.precision
    return Context(
        _space_for(options, data),
        surrogate=SurrogateSize(*options.surrogate),
        threshold=options.threshold,
        precision=options.precision,
        runtime=options.runtime,
        predictor=Path(options.predictor) if options.predictor else None,
        profiles=profiles,
        maximized=options.maximize,
        data=data,
        weights=options.weights,
        epochs=options.epochs,
        seed=options.seed,
        folder=folder,
    )


def _note_missing_classes(data: Data) -> None:
    present = len(np.unique(np.concatenate([images.labels for images in data.splits.values()])))
    if present < len(data.classes) / 2:
        notice(
            f"the images are of {present} of ImageNet's classes, and the networks will have all {len(data.classes):,} "
            "outputs" + advice("--no-imagenet", f"; {{}} gives them {present}")
        )


def _require_given_sizes(space: Space, genes: Genes, axes: Iterable[str], path: Path) -> None:
    for axis in sorted(space.searched_axes().keys() & axes):
        own = space.axis_values(genes)[axis]
        others = own[~np.isin(own, space.searched_axes()[axis])]
        if len(others):
            raise InputError(
                f"an architecture of {space.name} has a size of its own: one in {path} has the {axis} "
                f"{others[0]:g}, which is not the one that was given"
            )


def _with_objectives(
    options: ProblemOptions, context: Context, tables: list[ArchitectureTable], *, is_study: bool = False
) -> tuple[ProblemOptions, TableColumns]:
    """Fill in the objectives, their limits and their directions, and check the names that other options use."""
    columns, profiles = _table_columns(options, context.space, tables), context.profiles
    names = expand_latency(options.objectives or default_objectives(context), profiles)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the objective {repeated[0]} is given twice")
    highest, lowest = (
        {column: limit for name, limit in side.items() for column in expand_latency([name], profiles)}
        for side in (options.max, options.min)
    )
    options = options.changed(objectives=tuple(names), max=highest, min=lowest)
    names, parts = options.column_names, split_rank_sums(options.column_names, columns)
    if is_study:
        options = options.changed(told=told_names(names, context, columns))
    if len(names) > MAX_OBJECTIVES:
        raise InputError(f"there are {len(names)} objectives and constraints; the limit is {MAX_OBJECTIVES}")
    for name in options.maximize:
        is_own = name in parts and name not in BUILT_IN and name not in profiles
        if not (columns.find(name) or is_own or name in QUALITIES):
            raise InputError(f"--maximize: {unknown_name('column', name, columns.names or ['those of a --table'])}")
    if unknown := options.range.keys() - set(names):
        raise InputError(f"--range: {unknown_name('objective', min(unknown), names)}")
    if profiles and not profiles.keys() & parts:
        log.warning("the device profile has no effect, since no objective or constraint is a latency")
    # The directions that a table declares join the options, so that a run keeps them whatever becomes of its folder.
    return options.changed(maximize=(*options.maximize, *columns.maximize_as_declared(parts))), columns


def _with_default_maxima(options: ProblemOptions, space: Space) -> ProblemOptions:
    given = {"macs" if name == "flops" else name for name in options.max}
    defaults = {name: limit for name, limit in space.default_maxima.items() if name not in given}
    for name, limit in defaults.items():
        notice(f"the {space.name} space defaults to --max {name}={readable(limit)}; --max {name}=inf lifts it")
    return options.changed(max=options.max | defaults)


def _with_one_resolution(options: ProblemOptions, space: Space) -> ProblemOptions:
    """Hold the resolution fixed, for objectives that cannot see it and so would always choose the smallest."""
    sizes = space.searched_axes().get("resolution", ())
    if len(sizes) <= 1:
        return options
    held = 224 if 224 in sizes else max(sizes)
    notice(f"no chosen quality objective can see resolution, so it is held at {held} px")
    return options.changed(resolution=(held,))
