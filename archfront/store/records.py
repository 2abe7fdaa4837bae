"""The documents in a run's store, beside its settings.

Their fields are the store's format: a change needs a migration in `migrations/runs.py`, and a sample in the tests.
"""

from typing import Literal

from pydantic import BaseModel, ConfigDict

from archfront.datasets.augmentation import Change
from archfront.datasets.history import History
from archfront.datasets.images import Preprocessing
from archfront.datasets.reading import AS_FOUND, Reading
from archfront.deploy.devices.profile import DeviceProfile
from archfront.deploy.runtime import Runtime
from archfront.migrations.images import SplitRule
from archfront.objectives.objective import ObjectiveInfo


class Record(BaseModel):
    """A stored document, or a part of one."""

    model_config = ConfigDict(extra="forbid")


class Plan(Record):
    """What was found out before the search began, and never changes."""

    strategy: str
    """The name of the run's strategy."""
    columns: list[ObjectiveInfo]
    """The objectives, and then whatever else is constrained."""
    scale: list[tuple[float, float]]
    """The range of each objective that the hypervolume maps to 0 and 1."""
    profiles: dict[str, DeviceProfile]
    """The profile behind each latency, so that the run does not depend on any file or cache."""
    classes: int
    small_images: bool
    has_baselines: bool
    """Whether the winners are compared with models that are scored on the same images."""
    split_rule: SplitRule
    images: str
    """The fingerprint of the images that were searched on."""
    notices: list[str]
    versions: dict[str, str]


class Source(Record):
    """A run or a table that was named in `--start-from`."""

    name: str
    trials: int
    columns: list[str]
    """The columns whose values were taken from it. The others were computed again."""


class WarmStart(Record):
    """What `--start-from` contributed. The trials of its sources are the run's first, in this order."""

    sources: list[Source] = []
    untried: list[str] = []
    """The sources' architectures that lacked a value. They are the first to be evaluated."""

    @property
    def reused(self) -> int:
        """How many trials were taken from earlier runs or tables."""
        return sum(source.trials for source in self.sources)


class PendingTrials(Record):
    """The state of a study between `ask` and `tell`."""

    began: float
    """When the study was created, in seconds since 1970."""
    pending: list[str] = []
    """The architectures that were asked for, and not yet told."""
    proposed: list[str] = []
    """The rest of the last generation, which the next `ask` returns."""
    proposed_after: int = 0
    """How many trials had been told when that generation was proposed."""
    next_generation: int = 0


class Iteration(Record):
    """One generation of a surrogate-assisted search."""

    iteration: int
    evaluations: int
    hypervolume: float
    spearman: dict[str, float | None]
    """The rank correlation of each predictor with the measurements of networks that it had not seen."""


class Mistake(Record):
    """A test image that a network misclassified."""

    image: str
    label: int
    predicted: int
    probability: float
    thumbnail: str
    """A JPEG, in base64."""


class Answers(Record):
    """The true and the predicted class of each test image, as indexes into `Trained.classes`."""

    labels: list[int]
    predicted: list[int]
    mistakes: list[Mistake]
    """The most confident mistakes."""


class Trained(Record):
    """A network's trained weights, and their accuracy on test images."""

    origin: str
    """A sentence for people, on where the weights came from."""
    data: str
    """The images on which the accuracy was last measured."""
    classes: list[str]
    preprocessing: Preprocessing
    top1: float
    top5: float
    images: int
    """How many test images gave the accuracy."""
    answers: Answers | None = None
    training_data: str = ""
    """The images that it was trained on, if those are not `data`."""
    started_from: str | None = None
    """The value of `--weights` when it was trained."""
    int8_top1: dict[str, float] = {}
    """The top-1 of each runtime's int8 file. Where there are any, `top1` and `top5` are those of the first."""
    float32_top1: float | None = None
    """The top-1 before quantisation, where `top1` is that of int8."""
    epochs: int = 0
    """The epochs of all the trainings that led to these weights."""
    rounds: int = 0
    """How many rounds of a time budget these weights are from; 0 after any other training."""
    test: str = ""
    """The fingerprint of the test images."""
    keeps_class: dict[Change, bool] = {}
    """For each augmentation, whether it was found or said to keep an image's class."""
    reading: Reading = AS_FOUND
    """How the images that it was trained on were read."""
    objects: float
    """How many independent images the test is worth, which sets the margin of error."""
    offsets: tuple[float, ...] = ()
    """How far its logits favour each class, if they do. Probabilities are taken without these."""
    temperature: float = 1
    """What its logits are divided by to give calibrated probabilities."""
    threshold: float | None = None
    """An image is known if its largest logit reaches this."""
    top1_with_repeats: float | None = None
    """The top-1 on the whole test split, where some of it shows objects of the training images."""


class Built(Record):
    """The counts and timings of a network that was built in full."""

    macs: int
    params: int
    classes: int
    input_size: int
    this_machine_ms: float
    resident_bytes: int | None
    runtime: Runtime = Runtime()
    """The runtime in which `this_machine_ms` was measured."""
    float32_ms: float | None = None
    """The float32 latency in the same runtime, where that is int8."""
    file_bytes: int | None = None
    """The size of its file for the run's runtime and precision, where `flash` is an objective or a limit."""
    arena_bytes: int | None = None
    """The arena in which that file ran, where the runtime is for microcontrollers."""

    @property
    def sizes(self) -> dict[str, int]:
        """The sizes that were measured, by the objective that estimates each."""
        return {name: size for name, size in (("flash", self.file_bytes), ("ram", self.arena_bytes)) if size}


class Baseline(Record):
    """A well-known model with its published ImageNet accuracy, timed on this machine."""

    name: str
    macs: int
    params: int
    published_top1: float
    timed: dict[str, float]
    spread: float = 0


class UnprunedModel(Record):
    """A pretrained model at one resolution, scored on the winners' test images."""

    model: str
    arch: str
    resolution: int | str
    """A side, or such as `96x128`."""
    kind: Literal["stock", "frozen", "tuned"]
    """As timm publishes it, with a new head on its frozen features, or fine-tuned as the winners are."""
    top1: float
    predicted: list[int]
    """The class that it gives each test image."""
    objects: float
    """As in `Trained`."""


class ScoredTeacher(Record):
    """The model that labelled a run's unlabelled photos, and its accuracy on a sample of the test images."""

    name: str
    top1: float
    images: int
    objects: float
    found: int
    """How many unlabelled photos there were."""
    used: int
    """How many of them the networks learnt from."""


class Changes(Record):
    """The number of transactions that changed the results and their files together."""

    count: int = 0


class Results(Record):
    """What a run knows beyond its trials. The dictionaries are by architecture."""

    finished: bool = False
    seconds: float = 0
    iterations: list[Iteration] = []
    winners: list[str] = []
    built: dict[str, Built] = {}
    trained: dict[str, Trained] = {}
    timed: dict[str, dict[str, float]] = {}
    """Measured milliseconds, for each latency column on whose own device the network was timed."""
    spreads: dict[str, dict[str, float]] = {}
    """How far repeated timings differed, as a share of the time: for the columns of `timed` and `this_machine_ms`."""
    baselines: list[Baseline] = []
    unpruned: list[UnprunedModel] = []
    unpruned_test: str = ""
    """The fingerprint of the images that `unpruned` were scored on."""
    teacher: ScoredTeacher | None = None
    passes: float = 0
    """How many times the adapted model has seen each of its images, in a run with a time budget."""
    history: History | None = None
    """The images that the run has used. None until `migrations.images` has recovered those of an old run."""
    unreported_training: str = ""
    """A digest of the `train` command whose weights are stored, until that command has ended."""
