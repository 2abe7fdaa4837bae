"""A network at a precision, as any back end takes it."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from archfront.common.deferred import deferred
from archfront.deploy.backends.blueprint import Blueprint
from archfront.deploy.backends.graph import Graph, graph_of
from archfront.deploy.backends.runtime import Precision
from archfront.deploy.int8.form import nominally_quantised

if TYPE_CHECKING:
    from archfront.network.module import Network

calibration = deferred("archfront.deploy.int8.calibration")

NOISE_IMAGES = 2

Pixels = NDArray[np.float32]
"""Normalised NCHW images."""


@dataclass(frozen=True, eq=False)
class Model:
    """It is quantised once, so that the files of every runtime hold the same integers."""

    blueprint: Blueprint
    precision: Precision = "float32"
    images: Pixels | None = None
    """What int8 is calibrated on, in a random order. Without them its file is good only for timing."""
    batch: int = 1

    @property
    def input_sizes(self) -> tuple[int, ...]:
        return self.batch, *self.blueprint.input_shape

    @property
    def holds_modules(self) -> bool:
        """Whether it has layers that only torch knows, and so must go through a converter."""
        return self.blueprint.layout.holds_modules

    @cached_property
    def module(self) -> "Network":
        return self.blueprint.module()

    @cached_property
    def graph(self) -> Graph:
        """Still in float where it `holds_modules`."""
        graph = graph_of(self.blueprint)
        if self.precision != "int8" or self.holds_modules:
            return graph
        return nominally_quantised(graph) if self.images is None else calibration.calibrated(graph, self.images)

    def batches(self, most: int) -> Pixels:
        """For a converter's own quantiser."""
        if self.images is None:
            return np.random.default_rng(0).standard_normal((NOISE_IMAGES, *self.input_sizes), dtype=np.float32)
        return self.images[:most, None]
