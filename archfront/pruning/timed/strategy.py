"""The strategy of a search with a time budget: what is done in which order, and with which share of the time."""

import time
from math import sqrt

from archfront.common.amounts import duration_text
from archfront.common.messages import log
from archfront.datasets.images import Data
from archfront.datasets.strangers import STRANGERS
from archfront.evolution.arrays import Indexes
from archfront.problem.options import Round
from archfront.pruning.architecture import PrunedArch
from archfront.pruning.image_cache import CACHED_IMAGES
from archfront.pruning.resources import release_freed_memory, thread_count
from archfront.pruning.strategy import PruningSearch
from archfront.pruning.timed.adaptation import HEAD_IMAGES, Adaptation
from archfront.pruning.timed.budget import Clock, overhead_seconds, share_of_time
from archfront.pruning.timed.choice import ADAPTING_SHARE
from archfront.pruning.timed.examples import BATCH_SIZE
from archfront.pruning.timed.space import Adapted, one_size_smaller
from archfront.pruning.timed.teacher import TeacherLabels, label_photos
from archfront.reports.margins import is_within_noise
from archfront.runs.search import PreparedRun, evolve
from archfront.store.ranking import cost_column, quality_column
from archfront.store.run import StoredRun

TEACHING_SHARE, LEAST_PHOTOS = 0.35, 200
"""The teacher reads unlabelled photos for this share of the time left, but at least so many."""
MOST_RESERVED = 0.7
"""Other work is only estimated, and so never takes more than this share of the time from adapting."""
EXPORT_SECONDS = 1.5
"""About how long it takes to write one winner's files."""
DECODING_TRIAL = 16
LEAST_SAVING = 1.6
"""The adapted model is predicted to cost at least this many times as much as the next winner."""


class TimedSearch(PruningSearch):
    """Label any unlabelled photos, adapt the model, search inside it, and distil the winners in the time left."""

    name = "timed"
    space: Adapted

    def evaluate(self, run: StoredRun, prepared: PreparedRun, began: float) -> None:
        clock, data = Clock(run, began), prepared.problem.context.data
        assert data
        assert run.config.time
        if not run.config.work or run.config.work[-1].time < run.config.time:
            clock.store(len(run.config.work), Round(time=run.config.time))
        adaptation = self._adaptation(run, data)
        if run.config.unlabelled:
            _label_photos(clock, adaptation, data)
        if not adaptation.is_trained(adaptation.arch, 0):
            evaluations = (run.config.budget or 0) - (prepared.engine.initial.size or 0)
            _adapt(clock, adaptation, 0, overhead_seconds(data, adaptation.seconds_per_image, max(0, evaluations)))
        log.info("Searching inside the adapted model; %s.", clock.left_in_words())
        evolve(run, prepared, began)

    def pick(self, run: StoredRun, rows: Indexes, count: int) -> list[int]:
        """Put the adapted model first, at each size that it was trained at, and then networks that cost clearly less.

        A network that clearly beats it takes its place. On few images, some network often leads by chance.
        """
        model = self.space.unpruned
        quality, cost, values = quality_column(run), cost_column(run), run.trials.values
        objects, picks = run.plan.columns[quality].objects, []
        for image in dict.fromkeys([model.image, one_size_smaller(model.image)][:count]):
            row = run.row_of.get(model.at(image).text)
            if row is None or row not in rows or not objects:
                break
            (best,) = super().pick(run, rows, 1)
            if not is_within_noise(values[row, quality], values[best, quality], objects):
                break
            picks.append(row)
            rows = rows[rows != row] if cost is None else rows[LEAST_SAVING * values[rows, cost] <= values[row, cost]]
        return [*picks, *(super().pick(run, rows, count - len(picks)) if count > len(picks) else ())]

    def prepare_winners(self, run: StoredRun, winners: list[str], data: Data, began: float) -> None:
        clock, adaptation = Clock(run, began), self._adaptation(run, data)
        adaptation.session.clear_caches()
        adaptation.session.clear_batches()
        archs = [self.space.decode(row) for row in self.space.parse_all(winners)]
        # A larger --budget can bring new winners, for which the rounds that have ended have no time left.
        ended = max((trained.rounds for trained in run.results.trained.values()), default=0)
        for arch in archs:
            adaptation.catch_up(arch, run.config.work[:ended])
        if ended == len(run.config.work):
            return
        seconds = _scoring_seconds(run, adaptation, archs)
        for number in range(ended, len(run.config.work)):
            is_last = number == len(run.config.work) - 1
            ending = _ending_seconds(adaptation, data, archs, seconds) if is_last else 0
            _adapt(clock, adaptation, number, ending)
            _distil(clock, adaptation, number, archs, seconds, ending)
        updates = sum(each.updates[adaptation.arch.text] for each in run.config.work)
        run.results.passes = updates * BATCH_SIZE / len(adaptation.examples)
        log.info("Scoring the winners; %s.", clock.left_in_words())
        if (over := ending - clock.left(-1)) > (run.config.time or 0) / 10:
            log.warning("the run takes about %s longer than its --time, which is too short here", duration_text(over))

    def discard_outdated(self, run: StoredRun) -> None:
        """Remove the weights from earlier rounds. Those that `train` has changed since stay."""
        for arch in run.results.winners:
            if arch in run.results.trained and 0 < run.results.trained[arch].rounds < len(run.config.work):
                del run.results.trained[arch]
                run.results.unpruned = []

    def _adaptation(self, run: StoredRun, data: Data) -> Adaptation:
        return Adaptation.of(self.space, data, run.config.weights, run.folder)


def _label_photos(clock: Clock, adaptation: Adaptation, data: Data) -> None:
    run = clock.run

    def count_for(seconds_each: float) -> int:
        if not (first := run.config.work[0]).unlabelled:
            count = max(LEAST_PHOTOS, int(TEACHING_SHARE * clock.left(0) / seconds_each))
            clock.store(0, first.model_copy(update={"unlabelled": count}))
        return run.config.work[0].unlabelled

    if not adaptation.teacher_file.exists():
        assert run.config.unlabelled
        log.info("Labelling the unlabelled photos; %s.", clock.left_in_words())
        student = adaptation.session.unpruned_extractor(adaptation.arch.model, adaptation.arch.image)
        label_photos(run.config.unlabelled, run.config.teacher, student, data, count_for).save(adaptation.teacher_file)
        release_freed_memory()
    photos, _, run.results.teacher = TeacherLabels.load(adaptation.teacher_file, data)
    assert run.results.history
    run.results.history = run.results.history.adding(photos.contents)
    clock.record()


def _adapt(clock: Clock, adaptation: Adaptation, number: int, reserve: float) -> None:
    if not adaptation.is_trained(arch := adaptation.arch, number):
        log.info("Adapting %s to %s images; %s.", arch.model, f"{len(adaptation.examples):,}", clock.left_in_words())
        reserve = min(reserve, MOST_RESERVED * clock.left(number))
        allowance = share_of_time(clock, number, arch.text, ADAPTING_SHARE, reserve)
        adaptation.train(arch, clock.run.config.work[: number + 1], allowance, "Adapting")
        clock.record()


def _distil(
    clock: Clock,
    adaptation: Adaptation,
    number: int,
    winners: list[PrunedArch],
    seconds: dict[PrunedArch, float],
    reserve: float,
) -> None:
    """Train each winner in turn. A slower one gets more of the time, and fewer updates."""
    waiting = [arch for arch in winners if not adaptation.is_trained(arch, number)]
    for place, arch in enumerate(waiting):
        share = sqrt(seconds[arch]) / sum(sqrt(seconds[each]) for each in waiting[place:])
        label = f"Distilling winner {winners.index(arch) + 1}, {clock.left_in_words()}"
        allowance = share_of_time(clock, number, arch.text, share, reserve)
        adaptation.train(arch, clock.run.config.work[: number + 1], allowance, label)
        clock.record()


def _scoring_seconds(run: StoredRun, adaptation: Adaptation, archs: list[PrunedArch]) -> dict[PrunedArch, float]:
    """Estimate how long each network takes to score an image, from its latency and a trial of the adapted model."""

    def latency(arch: PrunedArch) -> float:
        built = run.results.built[arch.text]
        return built.float32_ms or built.this_machine_ms

    model = adaptation.arch
    return {arch: adaptation.seconds_per_image * latency(arch) / latency(model) for arch in (model, *archs)}


def _ending_seconds(
    adaptation: Adaptation, data: Data, winners: list[PrunedArch], seconds: dict[PrunedArch, float]
) -> float:
    """Estimate how long the final heads, the test and the files take."""
    began = time.monotonic()
    for row in range(DECODING_TRIAL):
        data.train.open(row % len(data.train)).resize(adaptation.arch.image[1:])
    decoding = (time.monotonic() - began) / DECODING_TRIAL / thread_count()
    images = len(data.test) + CACHED_IMAGES + STRANGERS
    images += len(adaptation.examples) if len(adaptation.examples) <= HEAD_IMAGES else 0
    passes = len({arch.image for arch in winners}) + (adaptation.arch not in winners)
    scoring = sum(images * seconds[arch] + EXPORT_SECONDS for arch in {adaptation.arch, *winners})
    return scoring + passes * len(data.test) * decoding
