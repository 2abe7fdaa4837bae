"""Objectives whose values the user tells a study."""

import re
from collections.abc import Iterable

from archfront.common.errors import InputError
from archfront.common.messages import log
from archfront.common.plugins import find_plugin
from archfront.network.layout import Genes
from archfront.objectives.catalogue import BUILT_IN
from archfront.objectives.columns import TableColumns
from archfront.objectives.objective import About, Context, Objective, Values
from archfront.tables.directions import says_accuracy, says_error


def told_names(names: Iterable[str], context: Context, columns: TableColumns) -> tuple[str, ...]:
    """Those that archfront cannot compute."""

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
        sounds_good = (says_accuracy(name) or re.search("(?i)top.?[15]", name)) and not says_error(name)
        if sounds_good and not told_objective(name, context).about.maximize:
            log.warning("the objective %s is being minimised; if more is better, pass maximize=%r", name, name)
    return told


def told_objective(name: str, context: Context) -> Objective:
    def values(_genes: Genes) -> Values:
        raise InputError(f"only archfront.Study takes values of {name}")

    trust = "Told to the study by its user, and as good as their evaluation."
    about = About(name=name, kind="custom", maximize=name in (*context.maximized, "top1"), trust=trust)
    # The range stands until the first value is told.
    return Objective(about, values, job_size=1, range=(0, 1))
