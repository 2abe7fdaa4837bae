"""The number formats in which networks are deployed."""

from typing import Literal

Precision = Literal["float32", "float16", "int8"]
