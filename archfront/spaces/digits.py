"""Read and write, a whole batch at once, texts that differ only in their digits. A template has # for each digit."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


def write_digits(template: str, digits: NDArray[np.integer]) -> list[str]:
    line = np.frombuffer(f"{template}\n".encode(), np.uint8)
    lines = np.tile(line, (len(digits), 1))
    lines[:, line == ord("#")] = digits.astype(np.uint8) + ord("0")
    return lines.tobytes().decode().split("\n")[:-1]


def read_digits(template: str, texts: Sequence[str]) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """[texts, digits], and whether each text fits the template. The digits of one that does not mean nothing."""
    line, misfit = np.frombuffer(template.encode(), np.uint8), "?" * len(template)
    joined = "".join([text if len(text) == len(template) else misfit for text in texts])
    lines = np.frombuffer(joined.encode("ascii", "replace"), np.uint8).reshape(len(texts), len(line))
    is_digit = line == ord("#")
    digits = lines[:, is_digit] - ord("0")
    return digits, ((lines == line) | is_digit).all(axis=1) & (digits < 10).all(axis=1)
