"""A stored run, from Python."""

from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from archfront.common.amounts import readable
from archfront.common.errors import InputError
from archfront.common.folders import user_path
from archfront.problem.option_types import AnyPath, Trust, as_list
from archfront.reports.answers import confusion_counts, worst_mistakes
from archfront.reports.baselines import baselines_table
from archfront.reports.summary import summary
from archfront.reports.tables import front_table, trials_table, winners_table
from archfront.reports.terminal import brief_winners, closing_lines
from archfront.store.records import Answers
from archfront.store.run import StoredRun
from archfront.winners.lookup import named_network

if TYPE_CHECKING:
    import pandas
    import torch


class Result:
    """A stored run. Its data frames have the columns of the CSV files of the same names.

    Args:
        folder: The run's folder.
        trust: The run's own space, selector and functions, or their `module:name`. Nothing else is imported.

    Example:
        >>> result = archfront.Result("results/ofa-001")
        >>> result.winners[["arch", "macs"]]
    """

    def __init__(self, folder: AnyPath, *, trust: Trust = ()) -> None:
        self.stored, self.trusted = StoredRun(user_path(folder)), as_list(trust)

    @classmethod
    def of(cls, run: StoredRun, trusted: list[Any]) -> "Result":
        """Wrap an open run in a Result."""
        result = cls.__new__(cls)
        result.stored, result.trusted = run, trusted
        return result

    def reload(self) -> None:
        """Read the run again, after something else has changed it."""
        self.stored = StoredRun(self.folder)

    @property
    def folder(self) -> Path:
        """The folder that holds the run."""
        return self.stored.folder

    @property
    def trials(self) -> "pandas.DataFrame":
        """Every architecture that was evaluated, with its objectives."""
        return _frame(trials_table(self.stored))

    @property
    def front(self) -> "pandas.DataFrame":
        """The feasible trials that no other dominates."""
        return _frame(front_table(self.stored))

    @property
    def winners(self) -> "pandas.DataFrame":
        """The networks that were built, with what was measured of them."""
        return _frame(winners_table(self.stored))

    @property
    def baselines(self) -> "pandas.DataFrame":
        """The unpruned timm models of a pretrained run. Any other run has no rows."""
        return _frame(baselines_table(self.stored))

    @property
    def hypervolume(self) -> float:
        """The volume that the front dominates, with each objective scaled from 0 to 1."""
        return self.stored.hypervolume.value

    @property
    def summary(self) -> dict[str, Any]:
        """The content of summary.json."""
        return summary(self.stored)

    def module(self, arch: str | None = None) -> "torch.nn.Module":
        """Build an architecture, by default the first winner, with the run's trained weights or else random ones."""
        from archfront.winners.networks import stored_network

        space = self.stored.space(self.trusted)
        return stored_network(self.stored, space, named_network(space, self.stored.results.winners, None, arch))

    def confusion(self, *, winner: int | None = None, arch: str | None = None) -> "pandas.DataFrame":
        """Count a network's test images, with a row for each true class and a column for each predicted one."""
        classes, answers = self._answers(winner, arch)
        counts = np.zeros((len(classes), len(classes)), dtype=int)
        for label, predicted, count in confusion_counts(answers):
            counts[label, predicted] = count
        return _frame(counts, classes, classes).rename_axis(index="class", columns="predicted")

    def mistakes(self, *, winner: int | None = None, arch: str | None = None) -> "pandas.DataFrame":
        """List a network's most confident wrong answers on the test images. A thumbnail is a data URL."""
        columns = ["file", "class", "predicted", "probability", "thumbnail"]
        return _frame(worst_mistakes(*self._answers(winner, arch)), columns=columns)

    def _answers(self, winner: int | None, arch: str | None) -> tuple[list[str], Answers]:
        chosen = named_network(self.stored.space(self.trusted), self.stored.results.winners, winner, arch)
        trained = self.stored.results.trained.get(chosen)
        if not trained or not trained.answers:
            raise InputError(
                "the run holds no answers of that network on test images; "
                f"`{self.stored.command('evaluate')}` records them for the winners"
            )
        return trained.classes, trained.answers

    def __repr__(self) -> str:
        return f"archfront.Result({str(self.folder)!r})"

    def _repr_html_(self) -> str:
        shown = _frame(brief_winners(self.stored)) if self.stored.results.winners else self.front.head(10)
        table = shown.rename(columns=lambda name: name.replace("\n", ", ")).to_html(index=False, float_format=readable)
        return table + "".join(f"<p>{escape(line)}</p>" for line in closing_lines(self.stored))


def _frame(*arguments: Any, **keywords: Any) -> "pandas.DataFrame":
    # A command that only prints a run need not wait for pandas.
    import pandas

    return pandas.DataFrame(*arguments, **keywords)
