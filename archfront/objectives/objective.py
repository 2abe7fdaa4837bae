"""What an objective is, and what one is made from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

from archfront.common.executors import Executor
from archfront.datasets.images import Data
from archfront.deploy.backends.runtime import Precision
from archfront.deploy.devices.profile import DeviceProfile
from archfront.network.layout import Genes
from archfront.spaces.space import Space, Surrogate

Values = NDArray[np.float64]
Kind = Literal["exact", "measured", "predicted", "proxy", "table", "custom"]
"""The last two are the user's own column and function, which may be any of the others."""


class About(BaseModel):
    """All that a run stores of an objective."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    name: str
    kind: Kind
    trust: str
    """Where the numbers come from, and how far they can be trusted."""
    unit: str = ""
    maximize: bool = False
    whole: bool = False

    @property
    def sign(self) -> int:
        """The factor that makes the objective one to minimise."""
        return -1 if self.maximize else 1

    def written(self, values: Values) -> list[float]:
        """As they stand in tables: counts are whole."""
        return (
            [round(value) if value == value else value for value in values.tolist()] if self.whole else values.tolist()
        )


@dataclass(frozen=True)
class Objective:
    about: About
    values: Callable[[Genes], Values]
    """A value for each row, in the objective's natural sign and unit."""
    job_size: int | None = None
    """Set on an expensive objective: how many architectures make one job for a worker."""
    range: tuple[float, float] | None = None
    """The lowest and highest value, where they are known without sampling."""
    adapt: Callable[[Genes, int, Executor], None] | None = None
    """Set where values depend on shared weights: trains those on an archive, for a numbered iteration."""
    parts: tuple["Objective", ...] = ()
    """Set on a rank sum or AZ-NAS, whose `values` takes its parts' ranks in place of genes."""
    declares_direction: bool = False
    """Set on a user's function that says itself which way it points."""

    @property
    def name(self) -> str:
        return self.about.name

    @property
    def is_expensive(self) -> bool:
        """Whether values are slow to compute, so that they are stored, sent to workers and predicted."""
        return bool(self.job_size)


@dataclass(frozen=True)
class Context:
    space: Space
    surrogate: Surrogate = field(default_factory=Surrogate)
    threshold: float = 0
    precision: Precision = "float32"
    runtime: str | None = None
    """What times this machine, where the user chose it."""
    predictor: Path | None = None
    profiles: Mapping[str, DeviceProfile | None] = field(default_factory=dict)
    """By the name of their objective. None stands for this machine's CPU."""
    architectures: Genes | None = None
    """The architectures that will be asked about, where they are known in advance."""
    maximized: tuple[str, ...] = ()
    data: Data | None = None
    weights: str | None = None
    epochs: int | None = None
    seed: int = 0
    folder: Path | None = None
    """Where shared weights are kept."""
