"""The documents in a run's store, beside its settings. Their fields are part of the store's format."""

import re
from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator

from archfront.datasets.augmentation import Change
from archfront.datasets.history import History
from archfront.datasets.images import Preprocessing, SplitRule
from archfront.deploy.backends.runtime import Runtime
from archfront.deploy.devices.profile import DeviceProfile
from archfront.objectives.objective import About


class _Stored(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Plan(_Stored):
    """What was settled before the search began."""

    columns: list[About]
    """The objectives, and then whatever else is constrained."""
    scale: list[tuple[float, float]]
    profiles: dict[str, DeviceProfile]
    """The profile behind each latency, so that the run does not depend on any file or cache."""
    classes: int
    small_images: bool
    notices: list[str]
    versions: dict[str, str]
    is_of_cuts: bool = False
    """Whether the networks are cut from whole models. Winners then step down in cost by equal ratios."""
    split_rule: SplitRule = "shuffled"
    """The default is that of version 1, whose runs keep the split that they had."""
    images: str = ""
    """The fingerprint of the images that were searched on. Until version 2 it covered the test images too."""


class Iteration(_Stored):
    """One generation of a search that has a predictor in front."""

    iteration: int
    evaluations: int
    hypervolume: float
    spearman: dict[str, float | None]
    """Between each predictor and the measurements of the networks that it had not seen."""


class Mistake(_Stored):
    image: str
    label: int
    predicted: int
    probability: float
    thumbnail: str
    """A JPEG, in base64."""


class Answers(_Stored):
    """The true and the predicted class of each test image, as places in `Trained.classes`."""

    labels: list[int]
    predicted: list[int]
    mistakes: list[Mistake]
    """The most confident ones."""


class Trained(_Stored):
    origin: str
    data: str
    classes: list[str]
    preprocessing: Preprocessing
    top1: float
    top5: float
    images: int
    """How many test images gave the accuracy."""
    answers: Answers | None = None
    training_data: str = ""
    """Where it is not `data`, on which the accuracy was last measured."""
    started_from: str | None = None
    """As given in `--weights`."""
    int8_top1: dict[str, float] = {}
    """Of the int8 file that the run keeps for each runtime. The figures above are then those of the first."""
    float32_top1: float | None = None
    """Where those are of int8."""
    epochs: int = 0
    """Of all the trainings that led to these weights."""
    test: str = ""
    """The fingerprint of the test images."""
    keeps_class: dict[Change, bool] = {}
    """What was found or given of the changes that training makes to images."""

    @model_validator(mode="before")
    @classmethod
    def _with_epochs(cls, stored: Any) -> Any:
        """Before version 3 only `origin` told of them, and it did not count those of a search's own fine-tuning."""
        if not isinstance(stored, dict) or "epochs" in stored:
            return stored
        origin = str(stored.get("origin"))
        counted = sum(map(int, re.findall(r"\bfor (\d+) epochs? on ", origin)))
        return stored | {"epochs": counted + ("fine-tuned on " in origin)}


class Built(_Stored):
    """A network that was built, counted again and timed whole."""

    macs: int
    params: int
    classes: int
    input_size: int
    this_machine_ms: float
    resident_bytes: int | None
    runtime: Runtime = Runtime()
    """That of `this_machine_ms`."""
    float32_ms: float | None = None
    """In the same runtime, where that is int8."""
    file_bytes: int | None = None
    """Of its file for the run's runtime and precision, where `flash` counts."""


class Baseline(_Stored):
    name: str
    macs: int
    params: int
    published_top1: float
    timed: dict[str, float]
    spread: float = 0


class UncutModel(_Stored):
    """A whole pretrained model at one resolution, given the winners' head, images, tuning and timing."""

    model: str
    arch: str
    resolution: int | str
    """A side, or such as `96x128`."""
    tuned: bool
    top1: float
    predicted: list[int]
    """The class that it gives each test image."""


class Changes(_Stored):
    """How often the results and their files have changed together."""

    count: int = 0


class Results(_Stored):
    """What is known beyond the trials. The dictionaries are by architecture."""

    finished: bool = False
    seconds: float = 0
    iterations: list[Iteration] = []
    winners: list[str] = []
    built: dict[str, Built] = {}
    trained: dict[str, Trained] = {}
    timed: dict[str, dict[str, float]] = {}
    """Milliseconds of the whole network, for each latency column on whose own device it was timed."""
    spreads: dict[str, dict[str, float]] = {}
    """Of repeated timings, as a share of the time: for the columns of `timed`, and for `this_machine_ms`."""
    baselines: list[Baseline] = []
    uncut: list[UncutModel] = []
    uncut_test: str = ""
    """The fingerprint of the images that `uncut` were scored on."""
    history: History | None = None
    """Of the images that the run has used. Before version 3 none was kept."""
    unreported_training: str = ""
    """Names the `train` command whose weights are stored, until it has ended."""
