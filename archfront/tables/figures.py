"""Numbers as people write them in cells: with either decimal mark, thousands, an uncertainty or a unit."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
INFINITE = {sign + word for sign in ("", "+", "-", "−") for word in ("inf", "infinity", "∞")}

_GAPS = "' \u2019\u00a0\u2009\u202f"
_UNIT = r"(?:[^\W\d_]|[%/])++"
_SPREAD = r"(?:±|\+/?-|\\pm)\s*+[\d.,]++(?:[eE][+-]?\d++)?|\(±?\s*+[\d.,]++%?\)"
_FIGURE = re.compile(
    rf"(?P<sign>[+−-]?)(?P<digits>[.,]?[0-9]++(?:[.,{_GAPS}][0-9]++)*+\.?(?:[eE][+−-]?[0-9]++)?)"
    rf"(?P<rest>\s*+(?P<unit>{_UNIT})?\s*+(?:(?:{_SPREAD})\s*+(?P<last_unit>{_UNIT})?)?)"
)
_WITH_MARK = {
    mark: re.compile(rf"\d*[{mark}]?\d*(e[+-]?\d+)?|[1-9]\d{{0,2}}([{other}{_GAPS}]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_EITHER_WAY = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_TENS, _HUNDREDS = re.compile(r"[1-9]\d"), re.compile(r"[1-9]\d\d")
# An attempt at a number, such as `$12` or `1 23`, which must be refused and not passed over.
_ATTEMPT = re.compile(r"[^\w({\[|]{0,2}\d[\d.,'\s]*+(e[+-]?\d+)?[a-z%)*†]{0,3}", re.IGNORECASE)
_OPENING = re.compile(r"[^\w({\[|]{0,2}\d[\d.,]*+([\s(±].*)?")
_DATE = re.compile(r"\d{1,2}\.\d{1,2}\.(\d\d|\d{4})(\s.*)?")


class Unit(NamedTuple):
    base: str
    """Empty for a plain count."""
    factor: float


_SMALL = {"n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "": 1}
_LARGE = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
UNITS = {
    **{prefix: Unit("", factor) for prefix, factor in _LARGE.items()},
    **{prefix + second: Unit("ms", 1e3 * factor) for prefix, factor in _SMALL.items() for second in ("s", "sec")},
    **{"seconds": Unit("ms", 1e3), "min": Unit("ms", 6e4), "h": Unit("ms", 3.6e6)},
    **{prefix + base: Unit(base, factor) for prefix, factor in (_SMALL | _LARGE).items() for base in "JW"},
    **{prefix + base: Unit(base, factor) for prefix, factor in _LARGE.items() for base in ("B", "FLOPs", "MACs")},
    **{"bytes": Unit("B", 1), "KiB": Unit("B", 2**10), "MiB": Unit("B", 2**20), "GiB": Unit("B", 2**30)},
    **{name: Unit(name, 1) for name in ("%", "px", "fps", "FPS", "img/s", "images/s")},
}


class Figure(NamedTuple):
    sign: str
    digits: str
    unit: str
    is_bare: bool
    """Whether it has neither a unit nor an uncertainty."""

    def plain(self, mark: str) -> str | None:
        """As Python writes numbers, if it can be read with this decimal mark."""
        if _WITH_MARK[mark].fullmatch(self.digits):
            return self.sign + re.sub(rf"[^\de{mark}+-]", "", self.digits).replace(",", ".")
        return None


def figure(cell: str) -> Figure | None:
    if not (match := _FIGURE.fullmatch(cell)) or (unit := match["unit"] or match["last_unit"] or "") not in UNITS:
        return None
    digits = match["digits"].replace("−", "-").lower()
    return Figure(match["sign"].replace("−", "-"), digits, unit, is_bare=not match["rest"])


def is_number(cell: str) -> bool:
    found = figure(cell)
    return bool(found.plain(".") or found.plain(",")) if found else cell.casefold() in INFINITE


def is_meant_as_number(cell: str) -> bool:
    return bool(_ATTEMPT.fullmatch(cell) and not _DATE.fullmatch(cell)) or is_number(cell)


def opens_with_number(cell: str) -> bool:
    return bool(_OPENING.fullmatch(cell) and not _DATE.fullmatch(cell))


def shown_marks(rows: Iterable[Sequence[str]]) -> set[str]:
    """The decimal marks without which some cell could not be read."""
    cells = [cell for row in rows for cell in row if "." in cell or "," in cell]
    marks = set()
    for mark, other in (".,", ",."):
        figures = filter(None, (figure(cell) for cell in cells if mark in cell or cell.count(other) > 1))
        if any(each.plain(mark) and not each.plain(other) for each in figures):
            marks.add(mark)
    return marks


def is_either_way(found: Figure) -> bool:
    """Whether its one mark could stand before decimals or before thousands, as in 1.200."""
    return _EITHER_WAY.fullmatch(found.digits) is not None


def decimal_mark(figures: Sequence[Figure], shown: Collection[str], separator: str) -> str | None:
    """A column's decimal mark, or None if it cannot be told. `shown` has the marks that its table shows."""
    usual = "," if separator == ";" else "."
    settled = next(iter(shown)) if len(shown) == 1 else None
    marked = [each for each in figures if "." in each.digits or "," in each.digits]
    if not marked or not all(map(is_either_way, marked)):
        return settled or usual
    marks = {each.digits[-4] for each in marked}
    if len(marks) > 1:
        return settled
    (mark,) = marks
    beside_hundreds = any(_HUNDREDS.fullmatch(each.digits) for each in figures)
    # Whatever pads 1.2 to 1.200 would pad the whole numbers beside it too.
    is_padded = any(each.digits.endswith("0") for each in marked)
    beside_tens = any(_TENS.fullmatch(each.digits) for each in figures)
    if settled == mark:
        return None if beside_hundreds and is_padded else mark
    if settled:
        return settled
    if mark == usual:
        return None if beside_hundreds or (beside_tens and is_padded) else mark
    return "." if separator == "," and beside_hundreds else None
