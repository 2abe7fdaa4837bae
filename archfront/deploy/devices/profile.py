"""Device profiles: a portable JSON document that predicts the latency of a space's networks on one device."""

from collections.abc import Callable, Mapping
from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, field_validator

from archfront.common.errors import InputError
from archfront.deploy.devices.latency_features import FEATURES, TIMED, block_features
from archfront.deploy.runtime import Runtime
from archfront.network.blocks import Block
from archfront.network.layout import Genes
from archfront.spaces.space import Space

FIXED = "fixed_ms"
EVICTIONS = "weights_by_activations"
"""A whole network's weights times its activations, which push them out of the processor's caches."""
TERMS = (FIXED, TIMED, *FEATURES, EVICTIONS)
NOISY_SPREAD, USELESS_SPREAD = 0.10, 0.25
"""A timing with a spread above the first is repeated and not cached. Above the second it is not relied on at all."""

Milliseconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class LatencyModel(BaseModel):
    """Predicts latency as the p-norm of two linear functions of `TERMS`: the work, and its dispatch.

    At p = 1 they add up. A large p takes the larger, as on a GPU that computes while it is being sent work.
    """

    model_config = ConfigDict(extra="forbid")

    work: dict[str, Milliseconds]
    dispatch: dict[str, Milliseconds] = {}
    p: float = Field(default=1, ge=1, le=64)

    @field_validator("work", "dispatch")
    @classmethod
    def _known_terms(cls, coefficients: dict[str, float]) -> dict[str, float]:
        if unknown := coefficients.keys() - TERMS:
            raise ValueError(f"unknown term {min(unknown)!r}")
        return coefficients

    def __call__(self, terms: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the milliseconds of networks, given as [networks, TERMS]."""
        # A matrix product would round a row differently in batches of different sizes.
        work, dispatch = (
            (terms * [coefficients.get(term, 0) for term in TERMS]).sum(axis=1)
            for coefficients in (self.work, self.dispatch)
        )
        return (work**self.p + dispatch**self.p) ** (1 / self.p)


class DeviceProfile(BaseModel):
    """A latency model for one device, runtime and space, with how it was measured and what it covers."""

    model_config = ConfigDict(extra="forbid")

    version: int = 2
    """The format's version. In version 1 `int8` was only a label: kits were always float32."""
    device: str
    runtime: Runtime
    fingerprint: str = ""
    """The `Runtime.fingerprint` of the timed machine. Empty if the timings came from a kit or a table."""
    space: str
    resolutions: tuple[int, ...] | None = None
    widths: tuple[float, ...] | None = None
    method: Literal["blocks", "networks", "published"]
    networks: int = 0
    """How many whole networks were timed."""
    spread: float | None = None
    """The median spread of repeated timings, relative to the time."""
    calm_ms: float | None = None
    """The time of the stopwatch's reference call on the idle device."""
    error: float | None = None
    """The mean relative error under cross-validation."""
    model: LatencyModel
    blocks: dict[str, Milliseconds] = {}
    """Each block's own milliseconds, by its key: timed, or interpolated between the sizes that were timed."""

    def latency(self, space: Space) -> Callable[[Genes], NDArray[np.float64]]:
        """Return a function from a batch of genes to milliseconds. It refuses uncovered networks."""
        if self.space not in space.profiled_as:
            raise InputError(f"the profile of {self.device} is for the {self.space} space, not {space.name}")
        terms = network_terms(space, self.blocks if TIMED in self.model.work else None)

        def predict(genes: Genes) -> NDArray[np.float64]:
            milliseconds = self.model(terms(genes))
            if len(uncovered := genes[np.isnan(milliseconds) | self._outside(space, genes)]):
                raise InputError(
                    f"the profile of {self.device} does not cover {space.spell(uncovered[0].tolist())} with "
                    f"{space.classes} classes; it was made for {self.coverage}"
                )
            return milliseconds

        return predict

    def is_this_machine(self) -> bool:
        """Whether the profile was measured on this machine, so that networks can be timed here."""
        return bool(self.fingerprint) and self.fingerprint == self.runtime.fingerprint()

    def covers(self, resolution: int) -> bool:
        """Return whether the profile holds at a resolution.

        Block timings hold only at the timed resolutions. A fit to whole networks also holds between and a little
        beyond.
        """
        known = self.resolutions or (resolution,)
        if self.method != "networks":
            return resolution in known
        margin = (max(known) - min(known)) / 4
        return min(known) - margin <= resolution <= max(known) + margin

    def _outside(self, space: Space, genes: Genes) -> NDArray[np.bool_]:
        axes = space.axis_values(genes)
        sizes = axes["resolution"]
        outside = np.isin(sizes, [size for size in np.unique(sizes) if not self.covers(size)])
        if self.widths and "width" in axes:
            outside |= ~np.isin(axes["width"], self.widths)
        return outside

    @property
    def coverage(self) -> str:
        """The widths and resolutions that the profile covers, as a phrase for messages."""
        settings = {"width": self.widths, "resolution": self.resolutions}
        parts = [f"{name} {', '.join(map(str, values))}" for name, values in settings.items() if values]
        if self.method == "networks" and len(self.resolutions or ()) > 1:
            parts[-1] = f"resolution {min(self.resolutions or ())} to {max(self.resolutions or ())}"
        return " and ".join(parts) or "other settings"

    @property
    def trust(self) -> str:
        """Sentences for reports on how the profile was made and how accurate it is."""
        how = {
            "blocks": f"Blocks were timed alone, and their sum was calibrated on {self.networks} whole networks.",
            "networks": f"Fitted to the timings of {self.networks} whole networks.",
            "published": "The sum of the block timings that Once-for-All's authors published.",
        }[self.method]
        error = "" if self.error is None else f" Mean error on networks left out: {self.error:.1%}."
        doubt = " Its int8 label cannot be trusted." if self.has_doubtful_int8 else ""
        return f"{self.device}; {self.runtime.description}. {how}{error}{doubt}"

    @property
    def has_doubtful_int8(self) -> bool:
        """Whether the profile is labelled int8 but was probably timed in float32; see `version`."""
        return self.version == 1 and self.runtime.precision == "int8"


def network_terms(space: Space, timed: Mapping[str, float] | None) -> Callable[[Genes], NDArray[np.float64]]:
    """Return a function from a batch of genes to [networks, TERMS]. A block missing from `timed` gives NaN."""

    def block_terms(block: Block) -> list[float]:
        milliseconds = timed.get(block.key, np.nan) if timed is not None and block.layers else 0
        return [0, milliseconds, *block_features(block), 0]

    totals, column = space.summed(block_terms), TERMS.index

    def terms(genes: Genes) -> NDArray[np.float64]:
        found = totals(genes).astype(float)
        found[:, column(FIXED)] = 1
        found[:, column(EVICTIONS)] = found[:, column("weights")] * found[:, column("activations")]
        return found

    return terms
