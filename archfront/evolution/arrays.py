"""The arrays that the search passes around."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Genes = NDArray[Any]
"""[points, genes]"""

Values = NDArray[np.float64]
"""[points, columns] in their natural signs: the objectives, then whatever else is constrained."""

Costs = NDArray[np.float64]
"""[points, objectives], each to be minimised."""

Indexes = NDArray[np.intp]
