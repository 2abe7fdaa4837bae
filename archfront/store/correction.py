"""Put predicted costs on the scale of the measured ones, so that one budget can judge both."""

from collections.abc import Mapping

import numpy as np

from archfront.evolution.arrays import Values


def corrected(predicted: Values, measured: Mapping[int, float]) -> Values:
    """Return the `measured` value of each row that has one, and scale the other predictions by how far those missed.

    A prediction takes the error of the measured networks on either side of it. One factor for all would let a network
    seem faster than a slightly smaller one that was timed and found slow.
    """
    values, rows = predicted.copy(), np.array(list(measured))
    values[rows] = list(measured.values())
    anchors = rows[predicted[rows] > 0]
    if len(anchors):
        anchors = anchors[predicted[anchors].argsort()]
        others = np.setdiff1d(np.flatnonzero(predicted > 0), rows)
        ratios = values[anchors] / predicted[anchors]
        values[others] *= np.interp(np.log(predicted[others]), np.log(predicted[anchors]), ratios)
    return values
