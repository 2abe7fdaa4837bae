"""Start a run, or continue one. Both take the same road, so a resumed run equals an unbroken one."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from archfront.common.errors import InputError
from archfront.common.executors import open_executor
from archfront.common.files import validated
from archfront.common.folders import new_folder, refuse_overwriting
from archfront.common.messages import log
from archfront.common.plugins import trusting_only
from archfront.problem.settings import Settings
from archfront.reports.files import OUTPUTS, publish, require_front
from archfront.runs.generations import evolve
from archfront.runs.plan import plan_run
from archfront.store.database import FILE, Store, sole_writer
from archfront.store.run import Run, writing
from archfront.winners.builder import Workshop

Functions = Mapping[str, Any]


def start_run(settings: Settings, functions: Functions | None = None) -> Run:
    settings.make_selector(settings.seed)
    folder = Path(settings.out) if settings.out else new_folder(settings.space or "search")
    was_there = folder.exists() and bool(settings.out)
    _refuse_taken(folder)
    with sole_writer(folder):
        _refuse_taken(folder)
        # The store comes first, so that a run killed while it is still timing the machine can be resumed.
        Store.create(folder, {"settings": settings.anchored().toml()})
        try:
            return _continue(Run(folder), settings, functions or {})
        except InputError:
            if not Run(folder).stored_plan:
                for name in (FILE, ".lock"):
                    with suppress(OSError):
                        (folder / name).unlink()
                if not was_there and not any(folder.iterdir()):
                    folder.rmdir()
            raise


def resume_run(
    folder: Path,
    budget: int | None = None,
    trusted: Collection[str] = (),
    functions: Functions | None = None,
    **execution: Any,
) -> Run:
    """`execution` may hold `workers` and `ray_address`."""
    run = Run(folder)
    if run.results.finished and budget in (None, run.settings.budget):
        log.info("The run in %s is already finished.", folder)
        return run
    with writing(folder) as run, trusting_only(trusted):
        if budget is not None:
            done = len(set(run.store.trials(len(run.plan.columns)).archs)) if run.stored_plan else 1
            if budget < done:
                raise InputError(f"--budget is {budget}, and the run has already evaluated {done}")
            execution |= {"budget": budget, "iterations": None}
        run.settings = validated(Settings, run.settings.model_dump() | execution)
        return _continue(run, run.settings, functions or {})


def _refuse_taken(folder: Path) -> None:
    if (folder / FILE).exists():
        raise InputError(f"{folder} already holds a run; continue it with `archfront resume`, or choose another --out")
    refuse_overwriting(folder, [*OUTPUTS, "winners"])


def _continue(run: Run, execution: Settings, functions: Functions) -> Run:
    began = time.monotonic()
    with _resumable(run), open_executor(execution.workers, execution.ray_address) as executor:
        prepared = plan_run(run, functions, executor)
        evolve(run, prepared, began)
        began, run = time.monotonic(), Run(run.folder)
        if len(run.feasible) and run.settings.winners:
            workshop = Workshop(run, prepared.problem.space)
            workshop.choose_winners()
            if (data := prepared.problem.context.data) and run.results.winners:
                from archfront.winners.finishing import measure_in_run

                untrained = [arch for arch in run.results.winners if arch not in run.results.trained]
                measure_in_run(
                    run, workshop.space, untrained, data, run.settings.weights, run.settings.epochs, executor
                )
            workshop.write_winners()
        run.results.seconds += time.monotonic() - began
        run.results.finished = len(run.trials.archs) >= (run.settings.budget or 0) or not all(run.trials.errors)
        publish(run)
    require_front(run)
    return run


@contextmanager
def _resumable(run: Run) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, OSError):
        log.info("Stopped. What was evaluated is stored; continue with: %s", run.command("resume"))
        raise
