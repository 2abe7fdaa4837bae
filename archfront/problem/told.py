"""Objectives whose values the user tells a study."""

import re
from collections.abc import Iterable

from archfront.common.errors import InputError
from archfront.common.messages import log
from archfront.common.plugins import find_plugin
from archfront.network.layout import Genes
from archfront.objectives.catalogue import BUILT_IN
from archfront.objectives.columns import TableColumns
from archfront.objectives.objective import Context, Objective, ObjectiveInfo, Values
from archfront.tables.directions import is_accuracy_name, is_error_name


def told_names(names: Iterable[str], context: Context, columns: TableColumns) -> tuple[str, ...]:
    """Return the names that archfront cannot compute, and so must be told."""

    def is_known(name: str) -> bool:
        if columns.find(name) or name in context.profiles or ":" in name or "+" in name:
            return True
        if name in BUILT_IN:
            return name != "top1" or context.data is not None
        try:
            return callable(find_plugin("objective", name, ()))
        except InputError:
            return False

    told = tuple(name for name in names if not is_known(name))
    for name in told:
        sounds_good = (is_accuracy_name(name) or re.search("(?i)top.?[15]", name)) and not is_error_name(name)
        if sounds_good and not told_objective(name, context).info.maximize:
            log.warning("the objective %s is being minimised; if more is better, pass maximize=%r", name, name)
    return told


def told_objective(name: str, context: Context) -> Objective:
    """Return a placeholder for an objective that is told. Computing it is an error."""

    def values(_genes: Genes) -> Values:
        raise InputError(f"only archfront.Study takes values of {name}")

    trust = "Told to the study by its user, and as good as their evaluation."
    info = ObjectiveInfo(name=name, kind="custom", maximize=name in (*context.maximized, "top1"), trust=trust)
    # The range stands until the first value is told.
    return Objective(info, values, job_size=1, range=(0, 1))
