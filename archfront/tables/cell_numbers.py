"""Parse the numbers in cells, which may have either decimal mark, thousands separators, an uncertainty or a unit."""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-"}
INFINITE = {sign + word for sign in ("", "+", "-", "−") for word in ("inf", "infinity", "∞")}

_GROUP_MARKS = "' \u2019\u00a0\u2009\u202f"
_UNIT = r"(?:[^\W\d_]|[%/])++"
_UNCERTAINTY = r"(?:±|\+/?-|\\pm)\s*+[\d.,]++(?:[eE][+-]?\d++)?|\(±?\s*+[\d.,]++%?\)"
_NUMBER = re.compile(
    rf"(?P<sign>[+−-]?)(?P<digits>[.,]?[0-9]++(?:[.,{_GROUP_MARKS}][0-9]++)*+\.?(?:[eE][+−-]?[0-9]++)?)"
    rf"(?P<rest>\s*+(?P<unit>{_UNIT})?\s*+(?:(?:{_UNCERTAINTY})\s*+(?P<last_unit>{_UNIT})?)?)"
)
_DIGITS_BY_MARK = {
    mark: re.compile(rf"\d*[{mark}]?\d*(e[+-]?\d+)?|[1-9]\d{{0,2}}([{other}{_GROUP_MARKS}]\d{{3}})+([{mark}]\d*)?")
    for mark, other in (".,", ",.")
}
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_TENS, _HUNDREDS = re.compile(r"[1-9]\d"), re.compile(r"[1-9]\d\d")
# Also matches malformed numbers, such as `$12` or `1 23`, which must be rejected rather than skipped as text.
_NUMBER_LIKE = re.compile(r"[^\w({\[|]{0,2}\d[\d.,'\s]*+(e[+-]?\d+)?[a-z%)*†]{0,3}", re.IGNORECASE)
_LEADING_NUMBER = re.compile(r"[^\w({\[|]{0,2}\d[\d.,]*+([\s(±].*)?")
_DATE = re.compile(r"\d{1,2}\.\d{1,2}\.(\d\d|\d{4})(\s.*)?")


class Unit(NamedTuple):
    """A unit, as a multiple of the base unit of its kind."""

    base: str
    """The base unit, such as `ms` or `B`, or "" for a plain count."""
    factor: float


_SMALL_PREFIXES = {"n": 1e-9, "u": 1e-6, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "": 1}
_LARGE_PREFIXES = {"": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
UNITS = {
    **{prefix: Unit("", factor) for prefix, factor in _LARGE_PREFIXES.items()},
    **{
        prefix + second: Unit("ms", 1e3 * factor)
        for prefix, factor in _SMALL_PREFIXES.items()
        for second in ("s", "sec")
    },
    **{"seconds": Unit("ms", 1e3), "min": Unit("ms", 6e4), "h": Unit("ms", 3.6e6)},
    **{
        prefix + base: Unit(base, factor)
        for prefix, factor in (_SMALL_PREFIXES | _LARGE_PREFIXES).items()
        for base in "JW"
    },
    **{
        prefix + base: Unit(base, factor)
        for prefix, factor in _LARGE_PREFIXES.items()
        for base in ("B", "FLOPs", "MACs")
    },
    **{"bytes": Unit("B", 1), "KiB": Unit("B", 2**10), "MiB": Unit("B", 2**20), "GiB": Unit("B", 2**30)},
    **{name: Unit(name, 1) for name in ("%", "px", "fps", "FPS", "img/s", "images/s")},
}


class CellNumber(NamedTuple):
    """A number as a cell writes it, before its decimal mark is known."""

    sign: str
    digits: str
    unit: str
    is_bare: bool
    """Whether it has neither a unit nor an uncertainty."""

    def plain(self, mark: str) -> str | None:
        """Return the number in Python's notation, or None if it cannot be read with this decimal mark."""
        if _DIGITS_BY_MARK[mark].fullmatch(self.digits):
            return self.sign + re.sub(rf"[^\de{mark}+-]", "", self.digits).replace(",", ".")
        return None

    def plain_either_mark(self) -> str | None:
        """Return `plain` with a decimal point if that reads, and otherwise with a decimal comma."""
        return self.plain(".") or self.plain(",")


def parse_cell(cell: str) -> CellNumber | None:
    """Split a cell into sign, digits and unit, dropping any uncertainty. Return None if it has another form."""
    match = _NUMBER.fullmatch(cell)
    if not match:
        return None
    unit = match["unit"] or match["last_unit"] or ""
    if unit not in UNITS:
        return None
    digits = match["digits"].replace("−", "-").lower()
    return CellNumber(match["sign"].replace("−", "-"), digits, unit, is_bare=not match["rest"])


def is_number(cell: str) -> bool:
    """Return whether a cell is infinite, or a valid number with either decimal mark."""
    number = parse_cell(cell)
    return bool(number.plain_either_mark()) if number else cell.casefold() in INFINITE


def looks_numeric(cell: str) -> bool:
    """Return whether a cell is a number, valid or malformed. A date is not."""
    return bool(_NUMBER_LIKE.fullmatch(cell) and not _DATE.fullmatch(cell)) or is_number(cell)


def starts_with_number(cell: str) -> bool:
    """Return whether a cell is a number followed by any remark, such as `12 (estimated)`."""
    return bool(_LEADING_NUMBER.fullmatch(cell) and not _DATE.fullmatch(cell))


def evident_marks(rows: Iterable[Sequence[str]]) -> set[str]:
    """Return the decimal marks that a table evidently uses, because some cell can be read in no other way."""
    cells = [cell for row in rows for cell in row if "." in cell or "," in cell]
    marks = set()
    for mark, other in (".,", ",."):
        numbers = filter(None, (parse_cell(cell) for cell in cells if mark in cell or cell.count(other) > 1))
        if any(number.plain(mark) and not number.plain(other) for number in numbers):
            marks.add(mark)
    return marks


def is_ambiguous(number: CellNumber) -> bool:
    """Return whether a number's single mark could precede either decimals or thousands, as in 1.200."""
    return _AMBIGUOUS.fullmatch(number.digits) is not None


def decimal_mark(numbers: Sequence[CellNumber], evident: Collection[str], separator: str) -> str | None:
    """Infer a column's decimal mark, or return None if it is ambiguous.

    `evident` holds the `evident_marks` of the whole table, and `separator` is the file's column separator.
    """
    default = "," if separator == ";" else "."
    table_mark = next(iter(evident)) if len(evident) == 1 else None
    marked = [number for number in numbers if "." in number.digits or "," in number.digits]
    if not marked or not all(map(is_ambiguous, marked)):
        return table_mark or default
    # Every number with a mark looks like 1.200 or 1,200, so the integers beside them have to decide.
    marks = {number.digits[-4] for number in marked}
    if len(marks) > 1:
        return table_mark
    (mark,) = marks
    beside_hundreds = any(_HUNDREDS.fullmatch(number.digits) for number in numbers)
    # Whatever pads 1.2 to 1.200 would pad the whole numbers beside it too.
    is_padded = any(number.digits.endswith("0") for number in marked)
    beside_tens = any(_TENS.fullmatch(number.digits) for number in numbers)
    if table_mark == mark:
        return None if beside_hundreds and is_padded else mark
    if table_mark:
        return table_mark
    if mark == default:
        return None if beside_hundreds or (beside_tens and is_padded) else mark
    return "." if separator == "," and beside_hundreds else None
