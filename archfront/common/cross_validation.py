"""Cross-validation."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

FOLDS = 10

Rows = NDArray[np.bool_]


def left_out_predictions(predict: Callable[[Rows, Rows], NDArray[np.float64]], order: NDArray[np.intp]) -> NDArray:
    """Rows are dealt into folds by `order`. `predict(fitted, left_out)` gives the values of the rows left out."""
    folds, predicted = order % FOLDS, np.empty(len(order))
    for fold in np.unique(folds):
        predicted[folds == fold] = predict(folds != fold, folds == fold)
    return predicted
