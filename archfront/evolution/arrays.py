"""Type aliases for the arrays that the search passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Genes = NDArray[Any]
"""Decision variables, [points, genes]."""

Values = NDArray[np.float64]
"""Results in their natural signs, [points, columns]: the objectives, then any other constrained quantity."""

Costs = NDArray[np.float64]
"""Objective values with signs flipped so that each is minimised, [points, objectives]."""

Indexes = NDArray[np.intp]
