"""Parse and format numbers with unit suffixes, such as 300M or 25m."""

import math
import re

from archfront.common.errors import InputError, excerpt

FACTORS = {
    **dict.fromkeys(("", "ms", "%"), 1),
    **dict.fromkeys(("k", "kb"), 1e3),
    **dict.fromkeys(("m", "mb"), 1e6),
    **dict.fromkeys(("g", "gb"), 1e9),
    **{"kib": 2**10, "mib": 2**20, "gib": 2**30},
}
_AMOUNT = re.compile(r"([+-]?(?:inf|(?:\d+(?:_\d+)*\.?\d*|\.\d+)(?:e[+-]?\d+)?)) *([a-z%]*)", re.ASCII)
_DURATION = re.compile(r"(?:(N) *h *)?(?:(N) *m(?:in)? *)?(?:(N) *s?)?".replace("N", r"\d+(?:\.\d+)?"), re.ASCII)


def parse_amount(text: str) -> float:
    """Parse a number with an optional suffix, such as `300M` or `16MiB`."""
    match = _AMOUNT.fullmatch(text.strip().lower())
    if not match or match[2] not in FACTORS:
        raise InputError(f"{excerpt(text)} is not a number such as 20, 0.5, 300M or 16MiB")
    return float(match[1]) * FACTORS[match[2]]


def parse_duration(given: object) -> float:
    """Parse a duration such as `90s`, `25m` or `1h30m` into seconds. A bare number is seconds."""
    text = str(given).strip().lower()
    if not (match := _DURATION.fullmatch(text)) or not text:
        raise InputError(f"{excerpt(str(given))} is not a duration such as 90s, 25m or 1h30m")
    return sum(float(amount or 0) * seconds for amount, seconds in zip(match.groups(), (3600, 60, 1), strict=True))


def duration_text(seconds: float) -> str:
    """Format a duration as `parse_duration` reads it: in whole minutes from two minutes on."""
    return f"{seconds / 60:.0f}m" if seconds >= 120 else f"{max(0, seconds):.0f}s"


def readable(value: float | None) -> str:
    """Format a number to about four significant digits, with M or G if it is large. None and NaN give ""."""
    if value is None or math.isnan(value):
        return ""
    for factor, suffix in ((1e9, "G"), (1e6, "M")):
        if factor <= abs(value) < 1000 * factor:
            return f"{value / factor:.4g}{suffix}"
    return f"{value:.0f}" if 1000 <= abs(value) < 1e6 else f"{value:.4g}"
