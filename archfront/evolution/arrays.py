"""The arrays that the search passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Genes = NDArray[Any]
"""[points, genes]"""

Costs = NDArray[np.float64]
"""[points, objectives], each to be minimised."""

Indexes = NDArray[np.intp]
