"""archfront as a library."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from archfront.common.errors import InputError
from archfront.objectives.catalogue import BUILT_IN
from archfront.problem.score_table import score_table
from archfront.problem.settings import ProblemSettings, Settings, make_settings
from archfront.reports.summary import Table, front_table, summary, trials_table, winners_table
from archfront.runs.driver import resume_run, start_run
from archfront.store.run import Run
from archfront.tables.architectures import listed_architectures, read_architectures
from archfront.winners.builder import Workshop
from archfront.winners.lookup import named_network

if TYPE_CHECKING:
    import pandas
    import torch


class Result:
    """A stored run. Its frames have the columns of the CSV files of the same names."""

    def __init__(self, folder: str | Path, *, trust: Collection[str] = ()) -> None:
        self._run, self._trusted = Run(Path(folder)), _names(trust)

    @property
    def folder(self) -> Path:
        return self._run.folder

    @property
    def trials(self) -> "pandas.DataFrame":
        return _frame(trials_table(self._run))

    @property
    def front(self) -> "pandas.DataFrame":
        return _frame(front_table(self._run))

    @property
    def winners(self) -> "pandas.DataFrame":
        return _frame(winners_table(self._run))

    @property
    def hypervolume(self) -> float:
        return self._run.hypervolume.value

    @property
    def summary(self) -> dict[str, Any]:
        return summary(self._run)

    def module(self, arch: str | None = None) -> "torch.nn.Module":
        """An architecture, by default the first winner, with the run's trained weights or else random ones."""
        workshop = Workshop(self._run, self._run.space(self._trusted))
        return workshop.network(named_network(workshop, None, arch))

    def __repr__(self) -> str:
        return f"archfront.Result({str(self.folder)!r})"


def search(*, settings: str | Path | None = None, **options: Any) -> Result:
    """Run `archfront search`. Each option is a flag's name with underscores, and overrides the TOML file `settings`.

    `objectives` and `maximize` may hold functions of a torch module, and `space` may be a subclass of `Space`.
    """
    functions = _take_objects(options)
    chosen = make_settings(Settings, settings, **options)
    return Result(start_run(chosen, functions).folder, trust=[chosen.space or ""])


def resume(
    folder: str | Path,
    *,
    budget: int | None = None,
    trust: Collection[str | Callable[..., Any]] = (),
    workers: int | None = None,
    ray_address: str | None = None,
) -> Result:
    """Run `archfront resume`. `trust` holds the run's own space and functions, or their `module:name`."""
    functions = {_name(each): each for each in trust if callable(each)}
    names = _names(trust)
    resume_run(Path(folder), budget, names, functions, workers=workers, ray_address=ray_address)
    return Result(folder, trust=names)


def score(archs: Iterable[str] | str | Path, **options: Any) -> "pandas.DataFrame":
    """Run `archfront score` on architectures in any spelling, or a `Path`. The options are those of `search`."""
    functions = _take_objects(options)
    listed = (
        read_architectures(archs)
        if isinstance(archs, Path)
        else listed_architectures([archs] if isinstance(archs, str) else list(archs))
    )
    return _frame(score_table(make_settings(ProblemSettings, **options), listed, functions))


def _take_objects(options: dict[str, Any]) -> dict[str, Any]:
    """Put names in place of the functions and classes among the options, and return the functions."""
    if options.get("space") is not None:
        options["space"] = _name(options["space"])
    functions: dict[str, Any] = {}
    for option in ("objectives", "maximize"):
        if (given := options.get(option)) is None or isinstance(given, str):
            continue
        given = list(given) if isinstance(given, Iterable) else [given]
        for function in filter(callable, given):
            if _name(function) in BUILT_IN or functions.setdefault(_name(function), function) is not function:
                raise InputError(f"the function {_name(function)} has the name of another objective; rename it")
        options[option] = _names(given)
    return functions


def _name(thing: Any) -> Any:
    if isinstance(thing, type):
        return f"{thing.__module__}:{thing.__qualname__}"
    return getattr(thing, "__name__", type(thing).__name__) if callable(thing) else thing


def _names(things: Collection[Any]) -> list[str]:
    return [things] if isinstance(things, str) else [_name(thing) for thing in things]


def _frame(table: Table) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(table)
