"""Parse and format numbers with unit suffixes, such as 300M."""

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


def parse_amount(text: str) -> float:
    """Parse a number with an optional suffix, such as `300M` or `16MiB`."""
    match = _AMOUNT.fullmatch(text.strip().lower())
    if not match or match[2] not in FACTORS:
        raise InputError(f"{excerpt(text)} is not a number such as 20, 0.5, 300M or 16MiB")
    return float(match[1]) * FACTORS[match[2]]


def readable(value: float | None) -> str:
    """Format a number to about four significant digits, with M or G if it is large. None and NaN give ""."""
    if value is None or math.isnan(value):
        return ""
    for factor, suffix in ((1e9, "G"), (1e6, "M")):
        if factor <= abs(value) < 1000 * factor:
            return f"{value / factor:.4g}{suffix}"
    return f"{value:.0f}" if 1000 <= abs(value) < 1e6 else f"{value:.4g}"
