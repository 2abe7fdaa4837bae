"""A linear predictor of OFA subnets' top-1 accuracy, stored as named coefficients."""

from itertools import combinations_with_replacement, product

import numpy as np
from pydantic import BaseModel, ConfigDict, FiniteFloat, field_validator

from archfront.network.layout import Genes
from archfront.objectives.objective import Values
from archfront.spaces.ofa import FIRST_LAYER, LAYERS, RESOLUTION, STAGES, Ofa

FLAGS = ("used", "k5+", "k7", "e4+", "e6")
_FLAG_VALUES = np.array([(0,) * 5, *((1, k > 3, k > 5, e > 3, e > 4) for e, k in LAYERS)], dtype=float)

# Logarithms, relative to a typical subnet; MACs are counted at 224 px, whatever the resolution.
LOGS = ("log_macs", "log_params", "log_resolution")
_TYPICAL = (300e6, 5e6, 224)
_STAGE_TOTALS = [f"stage{stage}.{flag}" for stage, flag in product(range(len(STAGES)), FLAGS)]

TERMS = (
    "intercept",
    *(f"layer{layer}.{flag}" for layer, flag in product(range(20), FLAGS)),
    *LOGS,
    *map("*".join, combinations_with_replacement(LOGS, 2)),
    *map("*".join, product(LOGS[::2], _STAGE_TOTALS)),
)

_costs = Ofa().summed(lambda block: (block.macs, block.params))


def predictor_terms(genes: Genes) -> Values:
    """Return the design matrix, [architectures, TERMS]."""
    flags = _FLAG_VALUES[genes[:, FIRST_LAYER:]]
    totals = flags.reshape(len(genes), len(STAGES), 4, len(FLAGS)).sum(axis=2).reshape(len(genes), -1)
    at_224 = genes.copy()
    at_224[:, RESOLUTION] = 224
    logs = np.log(np.column_stack([_costs(at_224), genes[:, RESOLUTION]]) / _TYPICAL).T
    products = [first * second for first, second in combinations_with_replacement(logs, 2)]
    by_stage = [log[:, None] * totals for log in logs[::2]]
    return np.column_stack([np.ones(len(genes)), flags.reshape(len(genes), -1), *logs, *products, *by_stage])


class HeldOutScore(BaseModel):
    """The predictor's cross-validated quality at one resolution."""

    resolution: int
    networks: int
    kendall: float | None
    mean_error: float


class Predictor(BaseModel):
    """A fitted top-1 predictor, as stored in JSON. Calling it on genes returns percentages."""

    model_config = ConfigDict(extra="forbid")

    version: int = 1
    credit: str
    width: float
    resolutions: tuple[int, int]
    """The lowest and the highest resolution that it was fitted to."""
    checks: list[HeldOutScore]
    coefficients: dict[str, FiniteFloat]

    @field_validator("coefficients")
    @classmethod
    def _has_every_term(cls, coefficients: dict[str, float]) -> dict[str, float]:
        if term := min(coefficients.keys() ^ set(TERMS), default=None):
            raise ValueError(f"the term {term!r} is {'missing' if term in TERMS else 'unknown'}")
        return coefficients

    def __call__(self, genes: Genes) -> Values:
        # A matrix product would round a row differently in batches of different sizes.
        return (predictor_terms(genes) * [self.coefficients[term] for term in TERMS]).sum(axis=1)

    def covers(self, resolution: int) -> bool:
        return self.resolutions[0] <= resolution <= self.resolutions[1]

    @property
    def domain(self) -> str:
        """A description of the architectures that it covers, for messages."""
        return f"OFA at width {self.width}, {self.resolutions[0]} to {self.resolutions[1]} px"
