"""K-fold cross-validation."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

FOLDS = 10

Rows = NDArray[np.bool_]


def out_of_fold_predictions(predict: Callable[[Rows, Rows], NDArray[np.float64]], order: NDArray[np.intp]) -> NDArray:
    """Return an out-of-fold prediction for every row.

    Row i belongs to fold `order[i] % FOLDS`. `predict(train, test)` takes two row masks, fits on the first, and returns
    predictions for the second.
    """
    folds, predicted = order % FOLDS, np.empty(len(order))
    for fold in np.unique(folds):
        predicted[folds == fold] = predict(folds != fold, folds == fold)
    return predicted
