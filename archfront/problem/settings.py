"""Everything that decides a run. Flags, TOML files and keyword arguments all end up here."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
import tomli_w
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, PositiveInt

from archfront.common.amounts import parse_amount
from archfront.common.errors import InputError, excerpt
from archfront.common.executors import Executor, open_executor
from archfront.common.files import read_toml, validated
from archfront.common.folders import user_path
from archfront.common.sizes import ImageSize, read_size
from archfront.deploy.backends.runtime import Precision
from archfront.evolution.selectors.catalogue import SelectorSettings
from archfront.tables.reader import MAX_OBJECTIVES, split_names

MAX_POPULATION = 5_000
MAX_BUDGET = 10_000_000

Model = TypeVar("Model", bound=BaseModel)


def _several(value: Any) -> list[Any]:
    value = value.tolist() if isinstance(value, np.ndarray) else value
    items = value if isinstance(value, list | tuple | range) else [value]
    return [str(item) if isinstance(item, Path) else item for item in items]


def _expanded(value: Any) -> Any:
    return str(user_path(value)) if isinstance(value, Path) or str(value).startswith("~") else value


def _by_name(parse: Callable[[Any], Any], example: str) -> BeforeValidator:
    def validate(value: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            pairs = [str(item).rpartition("=") for item in _several(value)]
            for name, sign, amount in pairs:
                if not name.strip():
                    raise InputError(f"{excerpt(sign + amount)} is not like {example}")
            value = {name.strip(): amount for name, _, amount in pairs}
            if len(value) < len(pairs):
                raise InputError("one name is given twice")
        return {name: parse(amount) for name, amount in value.items()}

    return BeforeValidator(validate)


def _amount(value: Any) -> float:
    return parse_amount(str(value))


def _interval(value: Any) -> list[float]:
    ends = [_amount(end) for end in (value.split(":") if isinstance(value, str) else _several(value))]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(f"{excerpt(value)} is not LOW:HIGH")
    return ends


Commas = BeforeValidator(lambda value: split_names(value) if isinstance(value, str) else _several(value))
Names = Annotated[tuple[str, ...], Commas]
PathText = Annotated[str, BeforeValidator(_expanded)]
Paths = Annotated[tuple[PathText, ...], BeforeValidator(_several)]
Amounts = Annotated[dict[str, float], _by_name(_amount, "macs=300M")]
Resolution = Annotated[ImageSize, BeforeValidator(read_size)]
Size = Annotated[int, Field(ge=1, le=512)]


# The order of a stored file. A setting that joins them must default to None, which is not stored.
STORED = """space objectives max min resolution width classes stem surrogate threshold precision predictor
device_profile table maximize missing range data weights epochs seed selector alpha p diversity greedy problem selectors
counts seeds budget population iterations screen winners by ablation runtime channels ref
told start_from imagenet mirror""".split()  # noqa: SIM905


class _Part(BaseModel):
    """None leaves the choice to archfront."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    def changed(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class _Labelling(_Part):
    imagenet: bool | None = None
    """Whether the labels are ImageNet's classes. That decides both how images are read and what a space holds."""


class SpaceSettings(_Labelling):
    space: str | None = None
    resolution: Annotated[tuple[Resolution, ...], Field(min_length=1), Commas] | None = None
    channels: int | None = None
    width: Annotated[tuple[float, ...], Field(min_length=1), Commas] | None = None
    classes: int | None = Field(default=None, ge=1, le=1_000_000)
    stem: Literal["imagenet", "cifar"] | None = None


class Limits(_Part):
    max: Amounts = {}
    min: Amounts = {}


class TrainingSettings(_Labelling):
    data: PathText | None = None
    weights: PathText | None = None
    epochs: int | None = Field(default=None, ge=0)
    mirror: bool | None = None
    """Whether training may mirror images."""
    seed: int = Field(default=0, ge=0, lt=2**31)


class Execution(_Part):
    """Where the work is done. It changes no result, and is no one else's to choose, so it is never stored."""

    workers: int | None = Field(default=None, ge=1, le=4096)
    ray_address: str | None = None

    def executor(self) -> AbstractContextManager[Executor]:
        return open_executor(self.workers, self.ray_address)


class ProblemSettings(Execution, TrainingSettings, Limits, SpaceSettings):
    """The space and the objectives."""

    objectives: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_OBJECTIVES), Commas] | None = None
    surrogate: Annotated[tuple[Size, Annotated[int, Field(ge=1, le=20)], Annotated[int, Field(ge=1, le=5)]], Commas] = (
        16,
        1,
        3,
    )
    threshold: FiniteFloat = Field(default=0, ge=0)
    precision: Precision | None = None
    runtime: str | None = None
    predictor: PathText | None = None
    device_profile: Paths = ()
    table: Paths = ()
    maximize: Names = ()
    missing: Annotated[dict[str, float], _by_name(_amount, "COLUMN=-1")] = {}
    range: Annotated[dict[str, tuple[FiniteFloat, FiniteFloat]], _by_name(_interval, "NAME=LOW:HIGH")] = {}
    told: Names | None = None
    """The columns that a study takes from its user. Where it is empty, they are yet to be found."""

    @property
    def column_names(self) -> list[str]:
        """The objectives, and then whatever else is constrained."""
        return list(dict.fromkeys([*(self.objectives or ()), *self.max, *self.min]))

    def anchored(self) -> Self:
        """With absolute paths, so that the settings mean the same from any folder."""
        profiles = [split_profile(entry) for entry in self.device_profile]
        return self.changed(
            **{field: _absolute(path) for field in ("predictor", "data", "weights") if (path := getattr(self, field))},
            table=tuple(map(_absolute, self.table)),
            device_profile=tuple(f"{name}={_absolute(path)}" if name else _absolute(path) for name, path in profiles),
        )

    def toml(self) -> str:
        fields = self.model_dump()
        return tomli_w.dumps({name: fields[name] for name in STORED if fields.get(name) not in (None, (), {})})


AnySettings = TypeVar("AnySettings", bound=ProblemSettings)


class Settings(SelectorSettings, ProblemSettings):
    budget: int | None = Field(default=None, ge=1, le=MAX_BUDGET)
    population: int | None = Field(default=None, ge=1, le=MAX_POPULATION)
    iterations: PositiveInt | None = None
    screen: Literal["auto", "none", "gain", "gp", "ridge", "rbf"] = "auto"
    winners: int = Field(default=5, ge=0, le=1000)
    by: str | None = None
    out: PathText | None = None
    start_from: Paths | None = None

    def anchored(self) -> Self:
        return super().anchored().changed(start_from=self.start_from and tuple(map(_absolute, self.start_from)))


def make_settings(model: type[Model], settings: str | Path | None = None, **given: Any) -> Model:
    """From a TOML file, if there is one, and then from the values that are not None."""
    stored = (
        {name.replace("-", "_"): value for name, value in read_toml(user_path(settings)).items()} if settings else {}
    )
    return validated(model, stored | {name: value for name, value in given.items() if value is not None})


def split_profile(entry: str) -> tuple[str, str]:
    """`NAME=PATH` or `PATH`, as the name (which may be empty) and the path."""
    name, _, path = entry.partition("=")
    return (name, _expanded(path)) if path and not Path(entry).exists() else ("", entry)


def _absolute(path: str) -> str:
    """Names of published tables, data sets and the like stay as they are."""
    return str(Path(path).absolute()) if path not in ("none", "local") and Path(path).exists() else path
