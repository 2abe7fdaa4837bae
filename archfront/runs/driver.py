"""Start a run, or continue one. Both take the same road, so a resumed run equals an unbroken one."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from archfront.common.errors import InputError
from archfront.common.executors import Executor
from archfront.common.files import validated
from archfront.common.folders import new_folder, refuse_overwriting, shell_path
from archfront.common.messages import log
from archfront.common.plugins import trusting_only
from archfront.problem.problem import Problem
from archfront.problem.settings import Execution, Settings
from archfront.reports.files import BASELINES, OUTPUTS, publish, require_front
from archfront.runs.generations import evolve
from archfront.runs.plan import plan_run
from archfront.spaces.catalogue import find_space
from archfront.store.database import FILE, Store, sole_writer
from archfront.store.run import StoredRun, writing
from archfront.winners import builder, files, trained, whole_models
from archfront.winners.run_data import follow_data
from archfront.winners.selection import select_winners


def start_run(settings: Settings) -> StoredRun:
    settings.make_selector(settings.seed)
    if settings.told is not None:
        raise InputError("these are the settings of a study, whose results only archfront.Study takes")
    find_space(settings.space)
    folder = Path(settings.out) if settings.out else new_folder(settings.space or "search")
    was_there = folder.exists() and bool(settings.out)
    refuse_taken(folder)
    with sole_writer(folder):
        refuse_taken(folder)
        with created(folder, settings, {}, was_there=was_there) as run:
            return _continue(run, settings)


@contextmanager
def created(folder: Path, settings: Settings, documents: Mapping[str, str], *, was_there: bool) -> Iterator[StoredRun]:
    """For the sole writer. If the run is refused before it has a plan, nothing of it is left."""
    try:
        if "winners" not in settings.model_fields_set:
            settings = settings.changed(winners=find_space(settings.space).default_winners)
        # The store comes first, so that a run killed while it is still timing the machine can be resumed.
        Store.create(folder, {"settings": settings.anchored().toml(), **documents})
        yield StoredRun(folder)
    except InputError:
        if not ((folder / FILE).exists() and StoredRun(folder).stored_plan):
            for name in (FILE, ".lock"):
                with suppress(OSError):
                    (folder / name).unlink()
            if not was_there and not any(folder.iterdir()):
                folder.rmdir()
        raise


def resume_run(
    folder: Path, budget: int | None, data: str | None, trusted: Collection[Any], execution: Execution
) -> StoredRun:
    with writing(folder) as run, trusting_only(trusted):
        if data:
            follow_data(run, data)
        if run.results.finished and budget in (None, run.settings.budget):
            log.info("The run in %s is already finished.", folder)
            return run
        run.refuse_later_settings()
        if run.handouts:
            run.require_trials()
        if budget is not None:
            done = len(set(run.store.trials(len(run.plan.columns)).archs)) - run.start.reused if run.stored_plan else 1
            if budget < done:
                raise InputError(f"--budget is {budget}, and the run has already evaluated {done}")
            run.settings = validated(Settings, run.settings.model_dump() | {"budget": budget, "iterations": None})
        return _continue(run, execution)


def refuse_taken(folder: Path) -> None:
    if (folder / FILE).exists():
        resume = f"archfront resume {shell_path(folder)}"
        raise InputError(f"{folder} already holds a run; continue it with `{resume}`, or choose another --out")
    refuse_overwriting(folder, [*OUTPUTS, BASELINES, "winners"])


def _continue(run: StoredRun, execution: Execution) -> StoredRun:
    began = time.monotonic()
    with _resumable(run), execution.executor() as executor:
        prepared = plan_run(run, executor)
        if run.handouts:
            run.begin(run.settings)
            log.info("A study evaluates nothing itself, so this builds the winners and the report of what was told.")
        else:
            evolve(run, prepared, began)
        began, run = time.monotonic(), StoredRun(run.folder)
        making = builder.Builder(run, prepared.problem.space) if len(run.feasible) and run.settings.winners else None
        winners = _timed_winners(run, prepared.problem, making) if making else []
        with run.changing():
            if making:
                run.results.winners = winners
                _finish_winners(run, prepared.problem, making, executor)
            run.results.seconds += time.monotonic() - began
            run.results.finished = _is_finished(run)
            publish(run)
    require_front(run)
    return run


def _is_finished(run: StoredRun) -> bool:
    if run.handouts:
        return not run.handouts.pending
    return len(run.trials.archs) >= (run.settings.budget or 0) or not all(run.trials.errors)


def _timed_winners(run: StoredRun, problem: Problem[Settings], making: "builder.Builder") -> list[str]:
    """Choose the winners. The timings are stored at once, so that a resumed run chooses the same ones."""
    if guide := problem.guide:
        making.build(problem.space.texts(guide.whole_models))
    return select_winners(run, run.settings.winners, making.build, problem.space)


def _finish_winners(run: StoredRun, problem: Problem[Settings], making: "builder.Builder", executor: Executor) -> None:
    settings, guide = run.settings, problem.guide
    if data := problem.context.data:
        if untrained := [arch for arch in run.results.winners if arch not in run.results.trained]:
            source = trained.source_in_run(
                run, problem.space, problem.space.parse_all(untrained), data, settings.weights
            )
            trained.finish_in_run(run, source, untrained, settings.epochs, executor)
        if guide and not run.results.uncut:
            whole_models.score_whole_models(run, problem.space, guide.whole_models, data)
    files.write_winners(run, making)


@contextmanager
def _resumable(run: StoredRun) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, OSError):
        log.info("Stopped. What was evaluated is stored; continue with: %s", run.command("resume"))
        raise
