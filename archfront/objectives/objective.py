"""The `Objective` interface, its stored metadata, and the context from which objectives are built."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import isnan
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from archfront.common.executors import Executor
from archfront.common.precision import Precision
from archfront.datasets.images import Data
from archfront.deploy.devices.profile import DeviceProfile
from archfront.network.layout import Genes
from archfront.spaces.space import Space, SurrogateSize

Values = NDArray[np.float64]
Kind = Literal["exact", "measured", "predicted", "proxy", "table", "custom"]
"""How a value is obtained. "table" and "custom" are a user's column and function, whose nature is unknown."""


class ObjectiveInfo(BaseModel):
    """An objective's metadata, which is all that a run stores of it. The field names are part of the stored format."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    kind: Kind
    trust: str
    """A description for the user of where the values come from, and how reliable they are."""
    unit: str = ""
    maximize: bool = False
    whole: bool = False
    """Whether the values are integers."""
    objects: float | None = None
    """For an accuracy, how many independent images it is measured on, if that is known."""

    @property
    def sign(self) -> int:
        """The factor that makes the objective one to minimise."""
        return -1 if self.maximize else 1

    def for_table(self, values: Values) -> list[float]:
        """Return the values as tables show them: as integers if the objective is a count, with NaN kept."""
        if not self.whole:
            return values.tolist()
        return [value if isnan(value) else round(value) for value in values.tolist()]


@dataclass(frozen=True)
class Objective:
    """A function from architectures to numbers, with its metadata and what a search needs to evaluate it."""

    info: ObjectiveInfo
    values: Callable[[Genes], Values]
    """Returns a value for each row of genes, in the objective's natural sign and unit."""
    job_size: int | None = None
    """The number of architectures in one worker's job. None for a cheap objective."""
    range: tuple[float, float] | None = None
    """The lowest and highest value, where they are known without sampling."""
    adapt: Callable[[Genes, int, Executor], None] | None = None
    """Trains the shared weights that the values depend on, if any, given architectures and the iteration's number."""
    parts: tuple["Objective", ...] = ()
    """The components of a rank sum or of AZ-NAS. If there are any, `values` takes their ranks in place of genes."""
    declares_direction: bool = False
    """Whether this is a user's function that has its own `maximize` attribute."""

    @property
    def name(self) -> str:
        return self.info.name

    @property
    def is_expensive(self) -> bool:
        """Whether values are slow to compute, so that they are stored, sent to workers and predicted."""
        return bool(self.job_size)


@dataclass(frozen=True)
class Context:
    """The space, data and options from which objectives are built."""

    space: Space
    surrogate: SurrogateSize = field(default_factory=SurrogateSize)
    threshold: float = 0
    precision: Precision = "float32"
    runtime: str | None = None
    """The runtime that measures this machine's latency, if the user chose one."""
    predictor: Path | None = None
    profiles: Mapping[str, DeviceProfile | None] = field(default_factory=dict)
    """Device profiles, by the name of their objective. None stands for this machine's CPU."""
    architectures: Genes | None = None
    """The architectures that will be evaluated, if they are known in advance."""
    maximized: tuple[str, ...] = ()
    data: Data | None = None
    weights: str | None = None
    epochs: int | None = None
    seed: int = 0
    folder: Path | None = None
    """The folder in which shared weights are kept."""
    shared: dict[str, Any] = field(default_factory=dict, init=False, compare=False)
    """What several objectives of this context compute together. A changed copy starts empty."""
