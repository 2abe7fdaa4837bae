"""Ask and tell."""

from collections.abc import Mapping
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, Literal, Never, SupportsFloat

from archfront.api.arguments import (
    AnyPath,
    AnySpace,
    ByName,
    Numbers,
    Objectives,
    Paths,
    Tables,
    Trust,
    options_of,
    several,
)
from archfront.api.result import Sources, with_sources
from archfront.common.errors import InputError, excerpt
from archfront.common.folders import user_path
from archfront.common.plugins import trusting_only
from archfront.deploy.backends.runtime import Precision
from archfront.problem.settings import MAX_BUDGET, Settings, make_settings
from archfront.runs import ask_tell
from archfront.runs.plan import Prepared
from archfront.store.run import StoredRun


class Study:
    """A search whose evaluations you make. It lives in its folder, where any process may ask and tell at any time.

    It is created or reopened. The options are those of `search`, and only `budget` may change later. The objectives
    that archfront cannot compute are yours to tell, and are minimised unless they are named in `maximize`.
    """

    def __init__(
        self,
        folder: AnyPath,
        *,
        space: AnySpace | None = None,
        objectives: Objectives | None = None,
        maximize: Objectives | None = None,
        range: ByName | None = None,
        max: ByName | None = None,
        min: ByName | None = None,
        start_from: "Sources | None" = None,
        budget: int | None = None,
        population: int | None = None,
        seed: int | None = None,
        selector: Any = None,
        screen: str | None = None,
        alpha: float | None = None,
        p: float | None = None,
        diversity: Literal["farthest", "nearest"] | None = None,
        greedy: bool | None = None,
        winners: int | None = None,
        by: str | None = None,
        resolution: Numbers | None = None,
        width: Numbers | None = None,
        classes: int | None = None,
        stem: Literal["imagenet", "cifar"] | None = None,
        device_profile: Paths | None = None,
        runtime: str | None = None,
        precision: Precision | None = None,
        surrogate: Numbers | None = None,
        threshold: float | None = None,
        predictor: AnyPath | None = None,
        data: AnyPath | None = None,
        imagenet: bool | None = None,
        weights: AnyPath | None = None,
        epochs: int | None = None,
        mirror: bool | None = None,
        table: "Tables | None" = None,
        missing: ByName | None = None,
        trust: Trust | None = None,
        **unknown: Never,
    ) -> None:
        options = options_of(with_sources(locals() | unknown), "self", "folder", "trust", "unknown")
        given = make_settings(Settings, **options.named)
        if reserved := options.named.keys() & {"out", "told", "iterations", "workers", "ray_address"}:
            raise InputError(f"a study takes no {sorted(reserved)[0]}")
        names = [part.strip() for name in given.column_names for part in name.split("+")]
        self._folder = user_path(folder).absolute()
        self._trusted = [*several(trust), *options.objects, *names, given.space or "", given.selector]
        with trusting_only(self._trusted):
            self._prepared = ask_tell.open_study(self._folder, given)

    @property
    def folder(self) -> Path:
        return self._folder

    @property
    def pending(self) -> list[str]:
        """What any process has asked for and none has told, the oldest first. `ask` does not give these again."""
        handouts = StoredRun(self._folder).handouts
        return handouts.pending if handouts else []

    def ask(self, n: int = 1) -> list[str]:
        """`n` new architectures, or fewer once the budget or the space is used up."""
        if not isinstance(n, Integral) or not 0 <= n <= MAX_BUDGET:
            raise InputError(f"ask takes a whole number from 0 to {MAX_BUDGET}, not {excerpt(n)}")
        with trusting_only(self._trusted):
            return ask_tell.ask(self._folder, self._plan(), int(n))

    def tell(
        self,
        arch: str,
        values: Mapping[str, SupportsFloat | None] | SupportsFloat | None = None,
        *,
        failed: str | BaseException | bool | None = None,
    ) -> None:
        """Store one result; a lone number will do for a lone objective. No values, NaN or `failed` is a failure.

        Telling the same again does nothing. A result may replace a failure, but never another result.
        """
        if not isinstance(arch, str):
            raise InputError(f"tell takes the text of one architecture, not {excerpt(arch)}")
        with trusting_only(self._trusted):
            prepared = self._plan()
            ask_tell.tell(self._folder, prepared, arch, _by_name(values, prepared), _reason(failed or values is None))

    def _plan(self) -> Prepared:
        self._prepared = self._prepared or ask_tell.prepare(StoredRun(self._folder))
        return self._prepared

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(Study, trust=self._trusted), (self._folder,)

    def __repr__(self) -> str:
        return f"archfront.Study({str(self._folder)!r})"


def _by_name(values: Any, prepared: Prepared) -> Mapping[str, Any]:
    told = prepared.problem.settings.told or ()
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
