"""Ask and tell."""

from collections.abc import Mapping
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, SupportsFloat

from pydantic import Field

from archfront.api.command import constructor
from archfront.api.stored_run import TrustOption
from archfront.common.errors import InputError, excerpt
from archfront.common.folders import user_path
from archfront.common.plugins import trusting_only
from archfront.problem.option_types import AnyPath
from archfront.problem.options import MAX_BUDGET, RunOptions, SettingsFileOption
from archfront.runs import study
from archfront.runs.plan import prepare_run
from archfront.runs.search import PreparedRun
from archfront.store.run import StoredRun


class StudyOptions(SettingsFileOption, RunOptions, TrustOption):
    """The options of `Study`."""

    folder: AnyPath = Field(kw_only=False, description="The study's folder.")


class Study:
    """A search whose evaluations you make. It lives in its folder, where any process may ask and tell at any time.

    The objectives that archfront cannot compute are yours to tell, and are minimised unless `maximize` names them.

    Example:
        >>> study = archfront.Study("my-study", space="nb201", objectives=["error", "macs"])
        >>> for arch in study.ask(8):
        ...     study.tell(arch, {"error": train_and_test(arch)})
        >>> archfront.Result(study.folder).front
    """

    @constructor(StudyOptions)
    def __init__(self, options: StudyOptions) -> None:
        """Create a study or reopen it. The options are those of `search`, and only `budget` may change later."""
        names = [part.strip() for name in options.column_names for part in name.split("+")]
        self._folder = user_path(options.folder).absolute()
        self._trusted = [*options.trust, *options.user_code, *names, options.space or "", options.selector]
        with trusting_only(self._trusted):
            self._prepared = study.open_study(self._folder, RunOptions.taken_from(options))

    @property
    def folder(self) -> Path:
        """The folder that holds the study."""
        return self._folder

    @property
    def pending(self) -> list[str]:
        """The architectures that were asked for and not yet told, the oldest first. `ask` does not repeat them."""
        state = StoredRun(self._folder).study
        return state.pending if state else []

    def ask(self, n: int = 1) -> list[str]:
        """Return `n` new architectures, or fewer once the budget or the space is used up."""
        if not isinstance(n, Integral) or not 0 <= n <= MAX_BUDGET:
            raise InputError(f"ask takes a whole number from 0 to {MAX_BUDGET}, not {excerpt(n)}")
        with trusting_only(self._trusted):
            return study.ask(self._folder, self._prepare(), int(n))

    def tell(
        self,
        arch: str,
        values: Mapping[str, SupportsFloat | None] | SupportsFloat | None = None,
        *,
        failed: str | BaseException | bool | None = None,
    ) -> None:
        """Store one architecture's result.

        Telling the same again does nothing. A result may replace a failure, but never another result.

        Args:
            arch: The architecture, in any of its notations.
            values: Each told objective by name, or a number if there is only one. None or NaN is a failure.
            failed: Marks the trial as failed, with a reason or the exception.
        """
        if not isinstance(arch, str):
            raise InputError(f"tell takes the text of one architecture, not {excerpt(arch)}")
        with trusting_only(self._trusted):
            prepared = self._prepare()
            study.tell(self._folder, prepared, arch, _by_name(values, prepared), _reason(failed or values is None))

    def _prepare(self) -> PreparedRun:
        self._prepared = self._prepared or prepare_run(StoredRun(self._folder), map)
        return self._prepared

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Study, trust=self._trusted), (self._folder,)

    def __repr__(self) -> str:
        return f"archfront.Study({str(self._folder)!r})"


def _by_name(values: Any, prepared: PreparedRun) -> Mapping[str, Any]:
    told = prepared.problem.config.told
    if values is None or hasattr(values, "items"):
        return {} if values is None else dict(values.items())
    if len(told) != 1:
        raise InputError(f"give a value for each name, as {dict.fromkeys(told, 0.0)}, and not {excerpt(values)}")
    return {told[0]: values}


def _reason(failed: str | BaseException | bool) -> str:
    if isinstance(failed, BaseException):
        return f"raised {type(failed).__name__}: {failed}"
    if isinstance(failed, str) and failed.strip():
        return failed
    return "it was told as a failure" if failed else ""
