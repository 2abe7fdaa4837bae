"""Where a run's trials come from, when it does not evaluate them itself. The fields are part of the store's format."""

from pydantic import BaseModel, ConfigDict


class Source(BaseModel):
    """A run or a table that was named in `--start-from`."""

    model_config = ConfigDict(extra="forbid")

    name: str
    trials: int
    columns: list[str]
    """Those whose values were taken from it. The others were computed again."""


class Start(BaseModel):
    """The trials of its sources are the run's first, in this order."""

    model_config = ConfigDict(extra="forbid")

    sources: list[Source] = []
    untried: list[str] = []
    """The sources' architectures that lacked a value. They are the first to be evaluated."""

    @property
    def reused(self) -> int:
        return sum(source.trials for source in self.sources)


class Handouts(BaseModel):
    """Only a run that is driven by ask and tell has them."""

    model_config = ConfigDict(extra="forbid")

    began: float
    """In seconds since 1970."""
    pending: list[str] = []
    """Asked for, and not yet told."""
    proposed: list[str] = []
    """What is left of the last generation, to be handed out next."""
    proposed_after: int = 0
    """How many trials that generation knew of."""
    next_generation: int = 0
