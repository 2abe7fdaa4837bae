"""The options of the commands that work on a stored run."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from archfront.common.folders import user_path
from archfront.problem.option_types import AnyPath, OneOrMore, Options, Parsed, Trust, flag
from archfront.problem.options import EXECUTION

if TYPE_CHECKING:
    from archfront.api.result import Result

RunOrFolder = Parsed["Result | AnyPath", Any]


class RunArgument(Options):
    """The argument that names a stored run."""

    run: RunOrFolder = Field(kw_only=False, description="The folder of a run.", title="DIR")


class TrustOption(Options):
    """The option that lets a stored run import the user's code."""

    panel = EXECUTION

    trust: Parsed[Trust, Annotated[list[Any], OneOrMore]] = flag(
        "Code that the run names, and that may be imported.", "MODULE:NAME", default=[]
    )

    def locate(self, run: "Result | AnyPath") -> tuple[Path, list[Any]]:
        """Return a run's folder, and the code that may be used with it, which a `Result` remembers."""
        if isinstance(run, str | Path):
            return user_path(run), self.trust
        return run.folder, [*run.trusted, *self.trust]


class WinnerOption(Options):
    """The option that picks one of a run's winners."""

    winner: int | None = flag("A winner's number. By default the first, or in `evaluate` all.", "N")


class NetworkChoice(WinnerOption):
    """One network of a run."""

    arch: str | None = flag("An architecture, or a file that holds one.", "TEXT")


def reload(run: "Result | AnyPath") -> None:
    """Bring a `Result` that the caller holds up to date, after a function has changed its run."""
    if not isinstance(run, str | Path):
        run.reload()
