"""Read the classes in the cells of a column, which may list several: `dent stain`, `a|b` or `["a", "b"]`."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from archfront.datasets.listings.choices import Cells, offer
from archfront.datasets.listings.image_index import comparable
from archfront.datasets.listings.listing import UnclearLabels
from archfront.datasets.listings.vocabulary import is_unlabelled, words_of
from archfront.datasets.notes import first_few

_MARKS, _JOINS = re.compile(r"\s*[|;,\n]\s*"), re.compile(r"\s*[+&/]\s*|\s+")
"""What lies between classes in a cell. The second kind is as often part of one class's name."""
_PLURALS = {"labels", "tags", "classes", "categories", "findings", "attributes", "choices"}
_MISSING = {"", "nan", "NaN", "N/A", "n/a", "#N/A", "null", "NULL"}


def cell_classes(cells: Sequence[str], title: str, how: Cells | None) -> tuple[list[list[str]], str | None]:
    """Return the classes in each cell, and a refusal if it is unclear whether some cells hold one or several."""
    spelt = {cell: comparable(cell) for cell in set(cells)}
    values = {value for value in spelt.values() if value not in _MISSING and not is_unlabelled(value)}
    parts, doubt = {value: [value] for value in values}, None
    if how != "whole":
        lists = {value: items for value in values if (items := _literal_list(value)) is not None}
        several, is_sure = ({}, True) if lists else _several(values, title, is_told=how == "split")
        parts |= lists | several
        if not is_sure:
            single = {own[0] for own in parts.values() if len(own) == 1}
            choices = offer({f"{title}:whole": values, f"{title}:split": single})
            doubt = f"{first_few([repr(each) for each in sorted(several)])} may be one class or several. {choices}"
    return [parts.get(spelt[cell], []) for cell in cells], doubt


def require_one_class_each(classes: Iterable[Collection[str]], source: str) -> None:
    """Refuse labels that give most images several classes, since the rest would be another data set."""
    labelled = [own for own in classes if own]
    several = [own for own in labelled if len(own) > 1]
    if 2 * len(several) > len(labelled):
        raise UnclearLabels(
            f"{source} gives several classes to {len(several):,} of {len(labelled):,} images, such as "
            f"{first_few(sorted(several[0]))} to one, and a classifier learns one for each. Give --label-column with a "
            "column that has one class for each image, or as COLUMN:whole to make each cell's combination a class"
        )


def _literal_list(cell: str) -> list[str] | None:
    """Read a list as JSON or Python writes it, or Label Studio's `{"choices": [...]}`."""
    if not cell.startswith(("[", "{")):
        return None
    try:
        value = ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return None
    items = value.get("choices") if isinstance(value, dict) else value
    if isinstance(items, list | set) and all(isinstance(item, str | int) for item in items):
        return sorted({comparable(str(item)) for item in items})
    return None


def _several(values: set[str], title: str, *, is_told: bool) -> tuple[dict[str, list[str]], bool]:
    """Return the parts of the values that list several classes, and whether that is certain."""
    is_plural = not _PLURALS.isdisjoint(words_of(title))
    for separator in (_MARKS, _JOINS):
        pieces = {value: list(filter(None, separator.split(value))) for value in values}
        parts = {value: sorted(set(own)) for value, own in pieces.items() if len(own) > 1}
        combined = [value for value, own in parts.items() if values.issuperset(own)]
        uses = Counter(part for own in pieces.values() for part in set(own))
        recurring = [value for value, own in parts.items() if any(uses[part] > 1 for part in own)]
        if separator is _MARKS:
            # Commas also occur in names, such as `tench, Tinca tinca`, whose parts are no classes.
            if parts and (is_told or combined or any("," not in value for value in recurring)):
                return parts, True
            if any(not values.isdisjoint(own) for own in parts.values()) or (is_plural and recurring):
                return parts, False
        elif is_told:
            return parts, True
        elif combined:
            # Beside `orange` and `juice`, `orange juice` is a class. Many such cells are no chance.
            several = {value: own for value, own in parts.items() if not values.isdisjoint(own)}
            return several, is_plural or (len(combined) > 1 and 2 * len(combined) > len(parts))
        elif is_plural and any(set(one) < set(parts[other]) for one in pieces.values() for other in recurring):
            return parts, False
    return {}, True
