"""A stored run, from Python."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from archfront.api.arguments import AnyPath, AnyTable, Trust, options_of, pandas, several
from archfront.common.amounts import readable
from archfront.common.errors import InputError
from archfront.common.folders import user_path
from archfront.reports.answers import confusion_counts, worst_mistakes
from archfront.reports.baselines import baselines_table
from archfront.reports.summary import summary
from archfront.reports.tables import front_table, trials_table, winners_table
from archfront.reports.terminal import brief_winners, closing_lines
from archfront.store.records import Answers
from archfront.store.run import StoredRun
from archfront.winners import networks
from archfront.winners.lookup import named_network

if TYPE_CHECKING:
    import torch


class Result:
    """A stored run. Its frames have the columns of the CSV files of the same names."""

    def __init__(self, folder: AnyPath, *, trust: Trust = ()) -> None:
        self._run, self._trusted = StoredRun(user_path(folder)), several(trust)

    @property
    def folder(self) -> Path:
        return self._run.folder

    @property
    def trials(self) -> "pandas.DataFrame":
        return pandas.DataFrame(trials_table(self._run))

    @property
    def front(self) -> "pandas.DataFrame":
        return pandas.DataFrame(front_table(self._run))

    @property
    def winners(self) -> "pandas.DataFrame":
        return pandas.DataFrame(winners_table(self._run))

    @property
    def baselines(self) -> "pandas.DataFrame":
        """The whole timm models of a pretrained run; no rows in any other."""
        return pandas.DataFrame(baselines_table(self._run))

    @property
    def hypervolume(self) -> float:
        return self._run.hypervolume.value

    @property
    def summary(self) -> dict[str, Any]:
        return summary(self._run)

    def module(self, arch: str | None = None) -> "torch.nn.Module":
        """An architecture, by default the first winner, with the run's trained weights or else random ones."""
        space = self._run.space(self._trusted)
        return networks.stored_network(self._run, space, named_network(space, self._run.results.winners, None, arch))

    def confusion(self, *, winner: int | None = None, arch: str | None = None) -> "pandas.DataFrame":
        """Counts of test images, with a row for each true class and a column for each predicted one."""
        classes, answers = self._answers(winner, arch)
        counts = np.zeros((len(classes), len(classes)), dtype=int)
        for label, predicted, count in confusion_counts(answers):
            counts[label, predicted] = count
        return pandas.DataFrame(counts, pandas.Index(classes, name="class"), pandas.Index(classes, name="predicted"))

    def mistakes(self, *, winner: int | None = None, arch: str | None = None) -> "pandas.DataFrame":
        """The most confident wrong answers on the test images. A thumbnail is a data URL."""
        columns = ["file", "class", "predicted", "probability", "thumbnail"]
        return pandas.DataFrame(worst_mistakes(*self._answers(winner, arch)), columns=columns)

    def _answers(self, winner: int | None, arch: str | None) -> tuple[list[str], Answers]:
        chosen = named_network(self._run.space(self._trusted), self._run.results.winners, winner, arch)
        trained = self._run.results.trained.get(chosen)
        if not trained or not trained.answers:
            raise InputError(
                "the run holds no answers of that network on test images; "
                f"`{self._run.command('evaluate')}` records them for the winners"
            )
        return trained.classes, trained.answers

    def __repr__(self) -> str:
        return f"archfront.Result({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        shown = pandas.DataFrame(brief_winners(self._run)) if self._run.results.winners else self.front.head(10)
        table = shown.rename(columns=lambda name: name.replace("\n", ", ")).to_html(index=False, float_format=readable)
        return table + "".join(f"<p>{escape(line)}</p>" for line in closing_lines(self._run))


Sources: TypeAlias = "Result | AnyTable | Sequence[Result | AnyTable]"


def with_sources(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """With a path in place of each run and frame in `start_from`."""
    sources = [each.folder if isinstance(each, Result) else each for each in several(arguments["start_from"])]
    paths = options_of({"table": sources}).named["table"]
    return {**arguments, "start_from": paths or None}


def result_of(run: StoredRun, trusted: list[Any]) -> Result:
    """Without reading the store again."""
    result = Result.__new__(Result)
    result._run, result._trusted = run, trusted
    return result


def stored_run(result: Result) -> StoredRun:
    return result._run


def located(run: Result | AnyPath, trust: Trust | None) -> tuple[Path, list[Any]]:
    """The run's folder and the code that may be used with it, which a `Result` remembers."""
    if isinstance(run, Result):
        return run.folder, [*run._trusted, *several(trust)]
    return user_path(run), several(trust)


def refresh(run: Result | AnyPath) -> None:
    """After a function has changed the run that the caller holds."""
    if isinstance(run, Result):
        run._run = StoredRun(run.folder)
