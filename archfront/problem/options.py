"""The options that several commands share, in groups. This is the one place where each of them is declared.

A default of None leaves the choice to archfront, which `resolve.py` and `config.py` then make. `--help` lists the
groups in the order of this file.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, NonNegativeInt, model_validator

from archfront.common.amounts import parse_duration
from archfront.common.executors import Executor, open_executor
from archfront.common.files import read_toml
from archfront.common.folders import user_path
from archfront.common.precision import Precision
from archfront.common.sizes import ImageSize, read_size
from archfront.datasets.reading import Reading
from archfront.problem.option_types import (
    AnyPath,
    AnySpace,
    AnyTable,
    ByName,
    Commas,
    Numbers,
    ObjectiveName,
    ObjectiveNames,
    Objectives,
    ObjectName,
    OneOrMore,
    Options,
    Parsed,
    PathOrName,
    RunLike,
    SourcePath,
    by_name,
    expand_home,
    flag,
    read_amount,
    read_interval,
)

if TYPE_CHECKING:
    from archfront.evolution.selectors.catalogue import Selector

MAX_OBJECTIVES = 64
MAX_POPULATION = 5_000
MAX_BUDGET = 10_000_000

ScreenName = Literal["auto", "none", "gain", "gp", "ridge", "rbf"]
Resolution = Annotated[ImageSize, BeforeValidator(read_size)]
SurrogateTriple = tuple[
    Annotated[int, Field(ge=1, le=512)], Annotated[int, Field(ge=1, le=20)], Annotated[int, Field(ge=1, le=5)]
]
Limit = Parsed[ByName, Annotated[dict[str, float], by_name(read_amount, "macs=300M")]]
Duration = Parsed[float | str, Annotated[Annotated[float, Field(gt=0)] | None, BeforeValidator(parse_duration)]]

SPACE, SELECTION, IMAGES, EXECUTION = "Space and objectives", "Selection", "Images", "Execution"


class SpaceChoice(Options):
    """The space, and what an architecture's text may leave open."""

    panel = SPACE

    space: Parsed[AnySpace, Annotated[str | None, ObjectName]] = flag(
        "ofa (the default), pretrained, timm:NAME, darts, nb201, transnas, nds-darts, …, or module:Class.", "NAME"
    )
    resolution: Parsed[Numbers, Annotated[tuple[Resolution, ...] | None, Field(min_length=1), Commas]] = flag(
        "Input sizes. ofa and pretrained take several, and pretrained also HEIGHTxWIDTH.", "PX,…"
    )
    stem: Literal["imagenet", "cifar"] | None = flag("The stem of DARTS networks.", "imagenet|cifar")


class ObjectivesOption(Options):
    """The option that names the objectives."""

    panel = SPACE

    objectives: Parsed[
        Objectives, Annotated[tuple[ObjectiveName, ...] | None, Field(min_length=1, max_length=MAX_OBJECTIVES), Commas]
    ] = flag(
        "avg_deg, graph_score, darts_score, top1_pred, top1, macs, params, memory, flash, ram, latency, a proxy, "
        "a column, or module:function.",
        "A,B,…",
    )


class Limits(Options):
    """Constraints on objectives."""

    panel = SPACE

    max: Limit = flag("An upper limit, such as macs=300M or latency=20. May be repeated.", "NAME=VALUE", default={})
    min: Limit = flag("A lower limit, such as top1_pred=75. May be repeated.", "NAME=VALUE", default={})


class DataOption(Options):
    """The option that names the images."""

    panel = IMAGES

    data: PathOrName = flag(
        "A folder of images, a CSV or list of labels, or cifar10, cifar100, fashion-mnist, digits.", "DIR"
    )


class ReadingOptions(Options):
    """How a folder of images is read."""

    panel = IMAGES

    imagenet: bool | None = flag(
        "Whether the labels are ImageNet's classes. By default WordNet ids are, and numbers are checked."
    )
    exclude: Parsed[str | Sequence[str], Annotated[tuple[str, ...], OneOrMore]] = flag(
        "Files or folders to leave out, such as '*.png' or examples. It may be repeated.", "GLOB", default=()
    )
    label_column: str | None = flag(
        "What gives the classes: a column of the table of labels, a level of folders (`folder:1`, `folder:2`, "
        "`folder:last`, `folder:all`), or `name` for the names of the files.",
        "NAME",
    )
    group: str | None = flag(
        "Which photos show one object, and so stay in one split: a column of the table of labels, a regular "
        "expression whose match in a file's path names the object, or `none`. By default their likeness decides.",
        "COLUMN|REGEX|none",
    )

    @property
    def reading(self) -> Reading:
        """These options as `datasets` takes them."""
        return Reading(self.exclude, self.label_column, self.group)


class ImageOptions(DataOption, ReadingOptions):
    """The user's images."""


class TrainingOptions(ImageOptions):
    """How networks get their weights."""

    panel = IMAGES

    weights: PathOrName = flag(
        "ofa: its supernet's file (downloaded by default), or `none` for random. timm:NAME: your own checkpoint.",
        "FILE",
    )
    epochs: int | None = flag(
        "Epochs of each training; 10 by default, or a few seconds' worth in pretrained spaces.", "N", ge=0
    )
    mirror: bool | None = flag("Whether training may mirror images. By default the images decide.")


class SpaceOptions(SpaceChoice, ImageOptions):
    """Everything that decides which networks a space holds."""

    panel = SPACE

    channels: int | None = flag("1 for grey input, in the pretrained spaces; 3 by default.", "1|3")
    width: Parsed[Numbers, Annotated[tuple[float, ...] | None, Field(min_length=1), Commas]] = flag(
        "ofa's width: 1.0 (the default), 1.2, or both.", "W,…"
    )
    classes: int | None = flag("The number of classes, where there is no --data.", "N", ge=1, le=1_000_000)


class ChannelGraphOptions(Options):
    """How NASGraph converts a network."""

    panel = SPACE

    surrogate: Parsed[Numbers, Annotated[SurrogateTriple, Commas]] = flag(
        "NASGraph's surrogate in cell spaces; 16,1,3 by default.", "CHANNELS,CELLS,MODULES", default=(16, 1, 3)
    )
    threshold: FiniteFloat = flag("NASGraph's threshold for an edge; 0 by default.", "X", default=0, ge=0)


class TableOptions(Options):
    """Tables of measured architectures, whose columns are objectives."""

    panel = "Tables"

    table: Parsed["AnyTable | Sequence[AnyTable]", Annotated[tuple[SourcePath, ...], OneOrMore]] = flag(
        "A table of measured architectures, or a published one's name. May be repeated.", "FILE", default=()
    )
    maximize: ObjectiveNames = flag("Columns or functions of which more is better.", "A,B,…", default=())
    missing: Parsed[ByName, Annotated[dict[str, float], by_name(read_amount, "COLUMN=-1")]] = flag(
        "A placeholder that is no measurement.", "COLUMN=-1", default={}
    )


class SeedOption(Options):
    """The option that sets the random seed."""

    panel = SELECTION

    seed: int = flag("The seed of every random choice; 0 by default.", "N", default=0, ge=0, lt=2**31)


class ScoringOptions(ObjectivesOption, SpaceOptions, ChannelGraphOptions, TableOptions, SeedOption):
    """What is computed for each architecture."""

    panel = SPACE

    predictor: PathOrName = flag("A predictor from `archfront fit`, for top1_pred.", "FILE")


class PrecisionOption(Options):
    """The option that sets the deployed precision."""

    panel = SPACE

    precision: Precision | None = flag(
        "The deployed precision. By default that of the device profile or the run, or else float32.",
        "float32|float16|int8",
    )


class RuntimeOptions(PrecisionOption):
    """How a network is deployed."""

    panel = SPACE

    runtime: str | None = flag(
        "onnxruntime, litert, micro, openvino, ncnn or torch. By default that of the run, or else onnxruntime.", "NAME"
    )


class ProblemOptions(ScoringOptions, Limits, RuntimeOptions, TrainingOptions):
    """A space with its objectives and constraints."""

    panel = SPACE

    device_profile: Parsed[
        AnyPath | Sequence[AnyPath], Annotated[tuple[Annotated[str, BeforeValidator(expand_home)], ...], OneOrMore]
    ] = flag("A profile, OFA's Note10 folder, or `local`. Repeat it as NAME=PATH for latency_NAME.", "PATH", default=())
    range: Parsed[
        ByName, Annotated[dict[str, tuple[FiniteFloat, FiniteFloat]], by_name(read_interval, "NAME=LOW:HIGH")]
    ] = flag("An objective's scale for the hypervolume.", "NAME=LOW:HIGH", default={})
    told: tuple[str, ...] = ()
    """The objectives that a study takes from its user. It is no flag, but a study's settings file has it."""

    @property
    def column_names(self) -> list[str]:
        """The objectives, and then whatever else is constrained."""
        return list(dict.fromkeys([*(self.objectives or ()), *self.max, *self.min]))

    def with_absolute_paths(self) -> Self:
        """Return options that mean the same from any working folder."""
        profiles = [split_profile(entry) for entry in self.device_profile]
        return self.changed(
            **{name: absolute(path) for name in ("predictor", "data", "weights") if (path := getattr(self, name))},
            table=tuple(map(absolute, self.table)),
            device_profile=tuple(f"{name}={absolute(path)}" if name else absolute(path) for name, path in profiles),
        )

    def stored_values(self) -> dict[str, Any]:
        """Return the options that have a value."""
        return {name: value for name, value in self.model_dump().items() if value not in (None, (), {})}

    def toml(self) -> str:
        """Return the options as a settings file."""
        values = self.stored_values()
        ordered = {name: values[name] for name, *_ in ProblemOptions.flags() if name in values}
        return tomli_w.dumps(ordered | values)


class SettingsFileOption(Options):
    """The option that reads other options from a TOML file."""

    settings: PathOrName = flag("A TOML file of any of these options. Those that are given override it.", "FILE")

    @model_validator(mode="before")
    @classmethod
    def _read_settings_file(cls, given: dict[str, Any]) -> dict[str, Any]:
        in_file = read_toml(user_path(given["settings"])) if given.get("settings") else {}
        return {name.replace("-", "_"): value for name, value in in_file.items()} | given


class ExecutionOptions(Options):
    """Where expensive work is done. That changes no result, so it is never stored."""

    panel = EXECUTION

    workers: int | None = flag("Do expensive work on a local Ray with this many workers.", "N", ge=1, le=4096)
    ray_address: str | None = flag("Do expensive work on this Ray cluster.", "ADDRESS")

    def executor(self) -> AbstractContextManager[Executor]:
        """Open the executor that these options ask for: this process, local workers or Ray."""
        return open_executor(self.workers, self.ray_address)


class SelectorOptions(Options):
    """A selector, and A*'s options where they differ from its defaults."""

    panel = SELECTION

    selector: Parsed[Any, Annotated[str, ObjectName]] = flag(
        "hv (the default), hv-plain, nsga3, astar, astar-spread, nsga2, random, or module:Class.", "NAME", default="hv"
    )
    alpha: FiniteFloat | None = flag("A*: positive clusters, negative spreads; 1 by default.", "X")
    p: float | None = flag("A*: the norm; the number of objectives by default.", "X", ge=1)
    diversity: Literal["farthest", "nearest"] | None = flag(
        "A*: which kept point the distance is taken to.", "farthest|nearest"
    )
    greedy: bool | None = flag("A*: update the distances after each pick.")

    def make_selector(self, seed: int, *, is_inner: bool = False) -> "Selector":
        """Make the selector. One that `is_inner` serves the surrogate's search, and shares no state with the run's."""
        from archfront.evolution.selectors.catalogue import make_selector

        given = {name: getattr(self, name) for name in ("alpha", "p", "diversity", "greedy")}
        astar_options = {name: value for name, value in given.items() if value is not None}
        return make_selector(self.selector, seed, astar_options, is_inner=is_inner)


class BudgetOptions(Options):
    """How much a search evaluates, and what pre-selects its offspring."""

    panel = SELECTION

    budget: int | None = flag(
        "Distinct architectures to evaluate. A search has 10,000, or 80 if an objective is expensive; "
        "each run of a comparison has 30 generations.",
        "N",
        ge=1,
        le=MAX_BUDGET,
    )
    population: int | None = flag(
        "A search has 100, down to 20 on a small budget, or 16 if an objective is expensive; a comparison has 40.",
        "N",
        ge=1,
        le=MAX_POPULATION,
    )
    screen: ScreenName = flag(
        "What pre-selects offspring: none, gain, a predictor (gp, ridge, rbf), or auto, which suits the selector.",
        "NAME",
        default="auto",
    )


class Round(BaseModel):
    """The work that a run chose to fill its `--time`. Each longer `--time` adds a round."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    time: float
    """The run's seconds at the end of this round."""
    unlabelled: NonNegativeInt = 0
    """How many unlabelled photos the teacher reads. It does so in the first round."""
    updates: dict[str, NonNegativeInt] = {}
    """The number of updates that each architecture is trained for."""


class TimeOptions(Options):
    """What a search inside pretrained models may spend, and learn from beside the labels."""

    panel = IMAGES

    time: Duration = flag(
        "The time to spend on adapting a pretrained model, searching inside it and training the winners. "
        "Over 2,000 training images get 8 to 15 minutes by default.",
        "25m",
    )
    unlabelled: PathOrName = flag("More photos, which a teacher labels for the winners to learn from.", "FOLDER")
    teacher: PathOrName = flag("The model that labels those; DINOv2 small by default.", "timm:NAME")
    work: tuple[Round, ...] = ()
    """It is no flag, but a run's settings file has it, and so repeats the run whatever the machine's speed."""


class RunOptions(ProblemOptions, TimeOptions, SelectorOptions, BudgetOptions):
    """Everything that decides a run. Its complete form is `RunConfig`."""

    start_from: Parsed[
        "RunLike | AnyTable | Sequence[RunLike | AnyTable]", Annotated[tuple[SourcePath, ...], OneOrMore]
    ] = flag("A run or a table whose trials come first, outside the budget. Repeatable.", "RUN_OR_TABLE", default=())
    iterations: int | None = flag("Sets the budget to this many generations.", "N", ge=1)
    winners: int | None = flag(
        "How many networks to build, time and export; 5 by default, or 8 if pretrained.", "N", ge=0, le=1000
    )
    by: str | None = flag("The objective that picks the winners.", "NAME")

    def with_absolute_paths(self) -> Self:
        paths = {"start_from": tuple(map(absolute, self.start_from))}
        return super().with_absolute_paths().changed(**paths, unlabelled=self.unlabelled and absolute(self.unlabelled))


def split_profile(entry: str) -> tuple[str, str]:
    """Split `NAME=PATH` or `PATH` into the name, which may be empty, and the path."""
    name, _, path = entry.partition("=")
    return (name, expand_home(path)) if path and not Path(entry).exists() else ("", entry)


def absolute(path: str) -> str:
    """Make a path absolute. The name of a published table, a data set or the like stays as it is."""
    return str(Path(path).absolute()) if path not in ("none", "local") and Path(path).exists() else path
