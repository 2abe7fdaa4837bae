"""Vectorised parsing and formatting of texts that differ only in their digits. A template has # for each digit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def write_digits(template: str, digits: NDArray[np.integer]) -> list[str]:
    """Return a text for each row of `digits`, in which they replace the # signs of `template` in order."""
    line = np.frombuffer(f"{template}\n".encode(), np.uint8)
    lines = np.tile(line, (len(digits), 1))
    lines[:, line == ord("#")] = digits.astype(np.uint8) + ord("0")
    return lines.tobytes().decode().split("\n")[:-1]


def read_digits(template: str, texts: Sequence[str]) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Return the digits, of shape [texts, digits], and whether each text matches the template.

    The digits of a text that does not match are meaningless.
    """
    line = np.frombuffer(template.encode(), np.uint8)
    mismatch = "?" * len(template)
    joined = "".join([text if len(text) == len(template) else mismatch for text in texts])
    lines = np.frombuffer(joined.encode("ascii", "replace"), np.uint8).reshape(len(texts), len(line))
    is_digit = line == ord("#")
    digits = lines[:, is_digit] - ord("0")
    return digits, ((lines == line) | is_digit).all(axis=1) & (digits < 10).all(axis=1)
