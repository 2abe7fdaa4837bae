"""How an option is declared, and how the forms in which users give values are parsed."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, NamedTuple, Protocol, Self, TypeAlias, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PrivateAttr, ValidationInfo
from pydantic.fields import FieldInfo

from archfront.common.amounts import parse_amount
from archfront.common.errors import InputError, excerpt
from archfront.common.files import digest, validated, write_file
from archfront.common.folders import user_path
from archfront.common.plugins import full_name, short_name

if TYPE_CHECKING:
    import pandas

    from archfront.spaces.space import Space

Given = TypeVar("Given")
Value = TypeVar("Value", covariant=True)
_positions = count()


class Declaration(NamedTuple):
    """One option, with its heading in `--help`."""

    name: str
    field: FieldInfo
    panel: str | None

    @property
    def is_positional(self) -> bool:
        """Whether the option is a positional argument, and not a flag."""
        return self.field.kw_only is False


class Options(BaseModel):
    """A group of options. Each field is at once a flag, a keyword argument and a key of a settings file."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)
    panel: ClassVar[str]
    """The heading in `--help` of the fields that this very class declares."""
    position: ClassVar[int] = -1
    """The class's place in the order of declaration."""
    _user_code: list[Any] = PrivateAttr(default_factory=list)

    def __init_subclass__(cls) -> None:
        cls.position = next(_positions)

    @classmethod
    def flags(cls) -> list[Declaration]:
        """Return the options that users may give: the positional ones, the command's own, and then each group's."""
        found: dict[str, Declaration] = {}
        groups = [group for group in cls.__mro__ if issubclass(group, Options)]
        for group in sorted(groups, key=lambda group: group.position if "panel" in vars(group) else -1):
            for name in inspect.get_annotations(group):
                if name in cls.model_fields and cls.model_fields[name].description:
                    found.setdefault(name, Declaration(name, cls.model_fields[name], vars(group).get("panel")))
        return sorted(found.values(), key=lambda option: not option.is_positional)

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        """Validate what a user gave, or raise InputError. A value of None counts as not given."""
        user_code: list[Any] = []
        options = validated(cls, {name: value for name, value in given.items() if value is not None}, state=user_code)
        options._user_code = user_code
        return options

    @classmethod
    def taken_from(cls, other: "Options") -> Self:
        """Make these options from the ones of the same names that were given in `other`."""
        shared = other.model_fields_set & cls.model_fields.keys()
        return cls.model_construct(**{name: getattr(other, name) for name in shared})

    @property
    def user_code(self) -> list[Any]:
        """The spaces, objectives and selectors that were given as Python objects. The fields hold their names."""
        return self._user_code

    def changed(self, **changes: Any) -> Self:
        """Return a copy with other values, which are not validated."""
        return self.model_copy(update=changes)


def flag(description: str, metavar: str | None = None, *, default: Any = None, **constraints: Any) -> Any:
    """Declare an option. `metavar` stands for its value in `--help`, and `constraints` are those of `Field`."""
    return Field(default, description=description, title=metavar, **constraints)


class GivenAs(NamedTuple):
    """The type that signatures show for an option."""

    annotation: Any


class Parsed(Generic[Given, Value]):
    """The type of an option that users give as a `Given`, and that the code reads as a `Value`.

    To pydantic it is just `Value`. Type checkers see a descriptor, and so take the two types apart.
    """

    if TYPE_CHECKING:

        def __get__(self, instance: object, owner: type) -> Value: ...

        def __set__(self, instance: object, value: Given | None) -> None: ...

    else:

        def __class_getitem__(cls, types):
            given, value = types
            return Annotated[value, GivenAs(given)]


class RunLike(Protocol):
    """A `Result`."""

    @property
    def folder(self) -> Path: ...


AnyPath: TypeAlias = str | Path
AnyTable: TypeAlias = "str | Path | pandas.DataFrame"
AnySpace: TypeAlias = "str | type[Space] | Space | Callable[[], type[Space] | Space]"
Names: TypeAlias = str | Sequence[str]
Numbers: TypeAlias = float | str | Sequence[float]
Objectives: TypeAlias = str | Callable[..., Any] | Sequence[str | Callable[..., Any]]
ByName: TypeAlias = Mapping[str, Any] | Names
"""`{"macs": "300M"}`, or `"macs=300M"`."""
Trust: TypeAlias = "AnySpace | Callable[..., Any] | Collection[Any]"
"""A run's own space, selector and functions, or their `module:name`."""


def is_frame(thing: object) -> bool:
    """Tell a pandas DataFrame without importing pandas."""
    return hasattr(thing, "iloc") and hasattr(thing, "columns")


def as_list(given: Any) -> list[Any]:
    """Return one thing, or a collection of things, as a list."""
    if given is None:
        return []
    if isinstance(given, str) or is_frame(given) or not isinstance(given, Iterable):
        return [given]
    return given.tolist() if hasattr(given, "tolist") else list(given)


def _split_commas(value: Any) -> Any:
    from archfront.tables.reader import split_names

    if isinstance(value, Mapping):
        return value
    return split_names(value) if isinstance(value, str) else as_list(value)


def expand_home(path: Any) -> Any:
    """Return a path as text, with `~` expanded. Any other text stays as it is, since it may be a name."""
    return str(user_path(path)) if isinstance(path, Path) or str(path).startswith("~") else path


def _source_path(source: Any) -> Any:
    """Return the path of a table or a run. A data frame is saved in the cache, so that its run can be resumed."""
    if not is_frame(source):
        return expand_home(getattr(source, "folder", source))
    from archfront.common.cache import cache_folder

    text = source.to_csv(index=False)
    path = cache_folder() / "tables" / f"frame-{digest(text)}.csv"
    write_file(path, text)
    return str(path)


def _name_of_object(given: Any, info: ValidationInfo) -> Any:
    """Return the name of a space or a selector, and keep an object among the user's code."""
    if isinstance(given, str) or info.context is None:
        return given
    info.context.append(given)
    return full_name(given)


def _name_of_objective(given: Any, info: ValidationInfo) -> Any:
    """Return the name of an objective, and keep a function among the user's code."""
    if not callable(given) or info.context is None:
        return given
    from archfront.objectives.catalogue import BUILT_IN

    name = short_name(given)
    if name in BUILT_IN or any(short_name(known) == name and known is not given for known in info.context):
        raise InputError(f"the function {name} has the name of another objective; rename it")
    info.context.append(given)
    return name


def read_amount(value: Any) -> float:
    """Read a number that may have a unit, such as `300M`."""
    return parse_amount(str(value))


def read_interval(value: Any) -> list[float]:
    """Read `LOW:HIGH`, or a pair."""
    ends = [read_amount(end) for end in (value.split(":") if isinstance(value, str) else as_list(value))]
    if len(ends) != 2 or ends[0] >= ends[1]:
        raise InputError(f"{excerpt(value)} is not LOW:HIGH")
    return ends


def by_name(parse: Callable[[Any], Any], example: str) -> BeforeValidator:
    """Return a validator that makes a dictionary of a mapping or of `NAME=VALUE` texts, and parses its values."""

    def validate(value: Any) -> dict[str, Any]:
        if not isinstance(value, Mapping):
            pairs = [str(item).rpartition("=") for item in as_list(value)]
            for name, sign, amount in pairs:
                if not name.strip():
                    raise InputError(f"{excerpt(sign + amount)} is not like {example}")
            value = {name.strip(): amount for name, _, amount in pairs}
            if len(value) < len(pairs):
                raise InputError("one name is given twice")
        return {name: parse(amount) for name, amount in value.items()}

    return BeforeValidator(validate)


Commas = BeforeValidator(_split_commas)
"""Marks a list that may be given as one text, with commas."""
OneOrMore = BeforeValidator(as_list)
ObjectName = BeforeValidator(_name_of_object)
ObjectiveName = Annotated[str, BeforeValidator(_name_of_objective)]
SourcePath = Annotated[str, BeforeValidator(_source_path)]

PathOrName = Parsed[AnyPath, Annotated[str | None, BeforeValidator(expand_home)]]
OptionalPath = Parsed[AnyPath, Annotated[Path | None, BeforeValidator(expand_home)]]
ObjectiveNames = Parsed[Objectives, Annotated[tuple[ObjectiveName, ...], Commas]]
