"""From settings to a problem: read what they name, and make the choices that they leave open."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from archfront.common.advice import advice
from archfront.common.amounts import readable
from archfront.common.errors import InputError, unknown_name
from archfront.common.messages import log, notice
from archfront.common.sizes import sides, square_side
from archfront.datasets.history import NO_HISTORY, History
from archfront.datasets.images import SPLIT_RULE, Data, SplitRule
from archfront.datasets.sources import load_data
from archfront.network.layout import Genes
from archfront.objectives.catalogue import BUILT_IN, COSTS, QUALITIES, default_objectives
from archfront.objectives.columns import Source, TableColumns
from archfront.objectives.graph import GRAPH_SCORES
from archfront.objectives.objective import Context
from archfront.problem.problem import Problem
from archfront.problem.profiles import Profiles, check_runtime, read_profiles, spelled_out, within_profiles
from archfront.problem.settings import AnySettings, ProblemSettings, SpaceSettings
from archfront.problem.told import told_names
from archfront.spaces.catalogue import DEFAULT_SPACE, find_space, make_space, recognise
from archfront.spaces.space import Space, Surrogate
from archfront.tables.architectures import ArchitectureTable, read_architectures
from archfront.tables.published import table_path
from archfront.tables.reader import MAX_OBJECTIVES

SMALLEST_INPUT = 32


def search_problem(
    settings: AnySettings,
    folder: Path | None = None,
    profiles: Profiles | None = None,
    split_rule: SplitRule = SPLIT_RULE,
    history: History = NO_HISTORY,
) -> Problem[AnySettings]:
    """`profiles` are those that a run stored, and take the place of the files that the settings name."""
    tables = _tables(settings)
    if tables and profiles is None:
        # A stored run keeps the settings that it began with.
        settings = _with_stated(settings, tables[0])
    settings = settings.changed(space=settings.space or (tables[0].space_name if tables else DEFAULT_SPACE))
    settings, context = _context(settings, profiles, folder, split_rule, history)
    settings = within_profiles(settings, context.space, context.profiles.values())
    problem = _problem(settings, replace(context, space=_space_for(settings, context.data)), tables)
    if profiles is None:
        problem = _with_declared_directions(problem)
    settings = _with_default_maxima(problem.settings, problem.space)
    quality = {part for part in problem.parts if part not in COSTS and part not in context.profiles}
    if quality <= set(GRAPH_SCORES) and not any(map(problem.columns.find, problem.parts)):
        settings = _held_resolution(settings, problem.space)
        if len(quality) == 1 and (warning := problem.space.misleading_scores.get(min(quality))):
            log.warning(warning + advice("--objectives", ". Add top1_pred or graph_score to {}"))
    return Problem(settings, replace(problem.context, space=_space_for(settings, context.data)), problem.columns)


def scoring_problem(settings: AnySettings, file: ArchitectureTable) -> tuple[Problem[AnySettings], Genes]:
    """For the architectures of a file, which come with it."""
    if file.lacks_resolution and settings.resolution:
        sizes = [square_side(size, "a net.config") for size in settings.resolution]
        file, settings = file.at_resolution(sizes), settings.changed(resolution=None)
    settings = _with_stated(settings, file)
    given_axes = [axis for axis in ("resolution", "width") if getattr(settings, axis)]
    settings, context = _context(settings.changed(space=settings.space or file.space_name))
    genes = file.genes(space := context.space)
    for axis in sorted(space.searched_axes().keys() & given_axes):
        own = space.axes_of(genes)[axis]
        if len(others := own[~np.isin(own, space.searched_axes()[axis])]):
            raise InputError(
                f"an architecture of {space.name} has a size of its own: one in {file.table.path} has the {axis} "
                f"{others[0]:g}, which is not the one that was given"
            )
    return _with_declared_directions(
        _problem(settings, replace(context, architectures=genes), _tables(settings))
    ), genes


def chosen_space(settings: ProblemSettings) -> Space:
    return _context(settings)[1].space


def space_of(settings: SpaceSettings, classes: int | None, *, small_images: bool = False) -> Space:
    return make_space(
        find_space(settings.space, imagenet=bool(settings.imagenet)),
        resolutions=settings.resolution and tuple(sorted(set(settings.resolution), key=sides)),
        channels=settings.channels,
        widths=settings.width and tuple(sorted(set(settings.width))),
        classes=classes,
        stem=settings.stem,
        small_images=small_images,
    )


def _space_for(settings: SpaceSettings, data: Data | None) -> Space:
    if data and settings.classes not in (None, len(data.classes)):
        raise InputError(f"--classes is {settings.classes}, but {data.name} has {len(data.classes)}")
    return (
        space_of(settings, len(data.classes), small_images=data.is_small)
        if data
        else space_of(settings, settings.classes)
    )


def _with_stated(settings: AnySettings, file: ArchitectureTable) -> AnySettings:
    """What a file says of its networks fills the settings that were left open. Images bring their own classes."""
    stated = {name: value for name, value in file.stated.items() if getattr(settings, name) is None}
    if settings.data:
        stated.pop("classes", None)
    if settings.imagenet is None and (known := recognise(file.table.rows[0][file.column])) and known.imagenet:
        settings = settings.changed(imagenet=True)
    if stated:
        flags = ", ".join(f"{name} {np.squeeze(value)}" for name, value in stated.items())
        notice(f"{file.table.path} implies {flags}")
    return settings.changed(**stated)


def _tables(settings: ProblemSettings) -> list[ArchitectureTable]:
    return [read_architectures(table_path(name)) for name in settings.table]


def _context(
    settings: AnySettings,
    profiles: Profiles | None = None,
    folder: Path | None = None,
    split_rule: SplitRule = SPLIT_RULE,
    history: History = NO_HISTORY,
) -> tuple[AnySettings, Context]:
    kind = find_space(settings.space)
    profiles = read_profiles(settings.device_profile) if profiles is None else profiles
    data = None
    if settings.data:
        data = load_data(
            settings.data,
            settings.seed,
            split_rule,
            imagenet=settings.imagenet,
            mirror=settings.mirror,
            history=history,
        )
        # A run that began under an earlier rule gave its pretrained networks new classifiers, and goes on so.
        if data.is_imagenet and split_rule == SPLIT_RULE:
            settings = settings.changed(imagenet=True)
            _say_how_many_outputs(data)
        if data.is_small and not settings.resolution and kind.keeps_small_images():
            settings = settings.changed(resolution=(max(SMALLEST_INPUT, data.image_size),))
    elif settings.weights or settings.epochs is not None:
        raise InputError("--weights and --epochs are for measuring accuracy, which needs --data")
    check_runtime(settings, profiles)
    precisions = [profile.runtime.precision for profile in profiles.values() if profile]
    return settings, Context(
        _space_for(settings, data),
        surrogate=Surrogate(*settings.surrogate),
        threshold=settings.threshold,
        precision=settings.precision or [*precisions, Context.precision][0],
        runtime=settings.runtime,
        predictor=Path(settings.predictor) if settings.predictor else None,
        profiles=profiles,
        maximized=settings.maximize,
        data=data,
        weights=settings.weights,
        epochs=settings.epochs,
        seed=settings.seed,
        folder=folder,
    )


def _say_how_many_outputs(data: Data) -> None:
    present = len(np.unique(np.concatenate([images.labels for images in data.splits.values()])))
    if present < len(data.classes) / 2:
        notice(
            f"the images are of {present} of ImageNet's classes, and the networks will have all {len(data.classes):,} "
            "outputs" + advice("--no-imagenet", f"; {{}} gives them {present}")
        )


def _problem(settings: AnySettings, context: Context, tables: list[ArchitectureTable]) -> Problem[AnySettings]:
    sources = [Source(label, table, context.space) for label, table in zip(settings.table, tables, strict=True)]
    columns = TableColumns(sources, settings.maximize, settings.missing)
    names = spelled_out(settings.objectives or default_objectives(context), context.profiles)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InputError(f"the objective {repeated[0]} is given twice")
    limits = {
        side: {
            each: limit
            for name, limit in getattr(settings, side).items()
            for each in spelled_out([name], context.profiles)
        }
        for side in ("max", "min")
    }
    problem = Problem(
        settings.changed(objectives=tuple(names), precision=context.precision, **limits), context, columns
    )
    if settings.told == ():
        problem.settings = problem.settings.changed(told=told_names(problem.names, context, columns) or None)
    if len(problem.names) > MAX_OBJECTIVES:
        raise InputError(f"there are {len(problem.names)} objectives and constraints; the limit is {MAX_OBJECTIVES}")
    for name in settings.maximize:
        is_own = name in problem.parts and name not in BUILT_IN and name not in context.profiles
        if not (columns.find(name) or is_own or name in QUALITIES):
            raise InputError(f"--maximize: {unknown_name('column', name, columns.names or ['those of a --table'])}")
    if unknown := settings.range.keys() - set(problem.names):
        raise InputError(f"--range: {unknown_name('objective', min(unknown), problem.names)}")
    if context.profiles and not context.profiles.keys() & problem.parts:
        log.warning("the device profile has no effect, since no objective or constraint is a latency")
    return problem


def _with_declared_directions(problem: Problem[AnySettings]) -> Problem[AnySettings]:
    """They join the settings, so that a run keeps its directions whatever becomes of the table's folder."""
    maximize = (*problem.settings.maximize, *problem.columns.maximize_as_declared(problem.parts))
    return replace(problem, settings=problem.settings.changed(maximize=maximize))


def _with_default_maxima(settings: AnySettings, space: Space) -> AnySettings:
    given = {"macs" if name == "flops" else name for name in settings.max}
    defaults = {name: limit for name, limit in space.default_maxima.items() if name not in given}
    for name, limit in defaults.items():
        notice(f"the {space.name} space defaults to --max {name}={readable(limit)}; --max {name}=inf lifts it")
    return settings.changed(max=settings.max | defaults)


def _held_resolution(settings: AnySettings, space: Space) -> AnySettings:
    """For objectives that cannot see resolution, and so would always choose the smallest."""
    sizes = space.searched_axes().get("resolution", ())
    if len(sizes) <= 1:
        return settings
    held = 224 if 224 in sizes else max(sizes)
    notice(f"no chosen quality objective can see resolution, so it is held at {held} px")
    return settings.changed(resolution=(held,))
