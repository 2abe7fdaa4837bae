"""Start a run, or resume one. Both go through the same steps, so a resumed run equals an unbroken one."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from archfront.common.amounts import duration_text
from archfront.common.errors import InputError
from archfront.common.executors import Executor
from archfront.common.folders import new_folder, refuse_overwriting, shell_path
from archfront.common.messages import log
from archfront.common.plugins import trusting_only
from archfront.datasets.images import Data
from archfront.problem.options import ExecutionOptions, RunOptions
from archfront.reports.files import BASELINES, OUTPUTS, require_front, write_outputs
from archfront.runs.plan import prepare_run
from archfront.runs.strategy import Strategy, strategy_of
from archfront.spaces.catalogue import find_space
from archfront.store.database import FILE, Store, sole_writer
from archfront.store.run import StoredRun, writing
from archfront.winners.run_data import follow_data
from archfront.winners.selection import note_changed_winners


def start_run(options: RunOptions, out: Path | None, execution: ExecutionOptions) -> StoredRun:
    """Create a run in `out`, or in a new folder, and carry it to its end."""
    check_names(options)
    if options.told:
        raise InputError("these are the settings of a study, whose results only archfront.Study takes")
    folder = out or new_folder(options.space or "search")
    was_there = bool(out) and folder.exists()
    refuse_taken(folder)
    with sole_writer(folder):
        refuse_taken(folder)
        with new_run(folder, options, {}, was_there=was_there) as run:
            return _run_to_end(run, execution)


def resume_run(
    folder: Path,
    budget: int | None,
    seconds: float | None,
    data: str | None,
    trusted: Collection[Any],
    execution: ExecutionOptions,
) -> StoredRun:
    """Finish a run that was stopped, or extend it to a larger `budget` or more `seconds`.

    `data` is where its images have moved to.
    """
    with writing(folder) as run, trusting_only(trusted):
        if data:
            follow_data(run, data)
        if run.results.finished and budget in (None, run.options.budget) and seconds in (None, run.options.time):
            log.info("The run in %s is already finished.", folder)
            return run
        if budget is not None:
            done = len(set(run.store.trials(len(run.plan.columns)).archs)) - run.start.reused if run.stored_plan else 1
            if budget < done:
                raise InputError(f"--budget is {budget}, and the run has already evaluated {done}")
            run.options = run.options.changed(budget=budget, iterations=None)
        if seconds is not None:
            _extend_time(run, seconds)
        return _run_to_end(run, execution)


def _extend_time(run: StoredRun, seconds: float) -> None:
    if run.stored_plan and not run.options.time:
        raise InputError("this run had no time budget, so it adapted no model to train on: give --time to a new search")
    if run.stored_plan and seconds < (run.options.time or 0):
        had = duration_text(run.options.time or 0)
        raise InputError(f"--time is the whole run's, and this one was already given {had}: give more than that")
    run.options = run.options.changed(time=seconds)


def check_names(options: RunOptions) -> None:
    """Raise InputError for an unknown selector or space, before any folder is made."""
    options.make_selector(options.seed)
    find_space(options.space)


def refuse_taken(folder: Path) -> None:
    """Raise InputError if a new run would overwrite anything in this folder."""
    if (folder / FILE).exists():
        resume = f"archfront resume {shell_path(folder)}"
        raise InputError(f"{folder} already holds a run; continue it with `{resume}`, or choose another --out")
    refuse_overwriting(folder, [*OUTPUTS, BASELINES, "winners"])


@contextmanager
def new_run(folder: Path, options: RunOptions, documents: Mapping[str, str], *, was_there: bool) -> Iterator[StoredRun]:
    """Create a run's store, under the folder's lock. If the run is refused before it has a plan, nothing is left."""
    try:
        # The store comes first, so that a run killed while it is still timing the machine can be resumed.
        Store.create(folder, {"settings": options.with_absolute_paths().toml(), **documents})
        yield StoredRun(folder)
    except InputError:
        if not ((folder / FILE).exists() and StoredRun(folder).stored_plan):
            for name in (FILE, ".lock"):
                with suppress(OSError):
                    (folder / name).unlink()
            if not was_there and not any(folder.iterdir()):
                folder.rmdir()
        raise


def _run_to_end(run: StoredRun, execution: ExecutionOptions) -> StoredRun:
    # The run's clock goes on from the seconds that it has stored.
    began = time.monotonic() - run.results.seconds
    try:
        with execution.executor() as executor:
            prepared = prepare_run(run, executor)
            strategy = strategy_of(run, prepared.problem.space)
            strategy.evaluate(run, prepared, began)
            run = StoredRun(run.folder)
            _finish(run, strategy, prepared.problem.context.data, executor, began)
    except (KeyboardInterrupt, OSError):
        log.info("Stopped. What was evaluated is stored; continue with: %s", run.command("resume"))
        raise
    require_front(run)
    return run


def _finish(run: StoredRun, strategy: Strategy, data: Data | None, executor: Executor, began: float) -> None:
    """Select, train and write the winners. They appear together with the reports and the mark that the run is done."""
    builder = None
    if run.config.winners and len(run.feasible):
        from archfront.winners.builder import Builder
        from archfront.winners.files import write_winners

        # Timings are stored at once, outside the transaction, so that a resumed run selects the same winners.
        builder = Builder(run, strategy.space)
        winners = strategy.select_winners(run, run.config.winners, builder.build)
        note_changed_winners(run, winners, run.config.winners)
        if data:
            strategy.prepare_winners(run, winners, data, began)
    with run.transaction():
        if builder:
            run.results.winners = winners
            if data:
                _train_winners(run, strategy, data, executor)
            write_winners(run, builder)
        run.results.seconds = time.monotonic() - began
        run.results.finished = strategy.is_finished(run)
        write_outputs(run)


def _train_winners(run: StoredRun, strategy: Strategy, data: Data, executor: Executor) -> None:
    from archfront.winners.trained import source_in_run, train_and_store

    strategy.discard_outdated(run)
    if untrained := [arch for arch in run.results.winners if arch not in run.results.trained]:
        source = source_in_run(run, strategy.space, strategy.space.parse_all(untrained), data, run.config.weights)
        train_and_store(run, source, untrained, run.config.epochs, executor)
    strategy.score_baselines(run, data)
