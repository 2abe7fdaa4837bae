"""A run whose evaluations are made elsewhere. Each call holds the folder's lock and writes one transaction."""

import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from archfront.common.errors import InputError, excerpt, unknown_name
from archfront.common.messages import log
from archfront.problem.evaluator import MAX_REASON
from archfront.problem.scale import with_told_ranges
from archfront.problem.settings import Settings
from archfront.runs.driver import created, refuse_taken
from archfront.runs.plan import Prepared, plan_run
from archfront.runs.proposals import generations
from archfront.runs.start import SAME_SHARE, is_searched
from archfront.store.database import FILE, Trials, sole_writer
from archfront.store.run import StoredRun, writing
from archfront.store.trial_records import Handouts


def open_study(folder: Path, given: Settings) -> Prepared | None:
    """Create it, or check that `given` contradicts nothing. Returns the plan if it was made here."""
    if not (folder / FILE).exists():
        if not given.objectives:
            raise InputError(f"{folder} holds no study; to begin one, give its objectives")
        if folder.is_file():
            raise InputError(f"{folder} is a file, not a folder")
        given.make_selector(given.seed)
        was_there = folder.exists()
        with sole_writer(folder, waits=True):
            if not (folder / FILE).exists():
                refuse_taken(folder)
                asked = {
                    "asked settings": given.anchored().toml(),
                    "handouts": Handouts(began=time.time()).model_dump_json(),
                }
                with created(folder, given, asked, was_there=was_there) as run:
                    return _planned(run)
    _refuse_other_settings(run := StoredRun(folder), given)
    if run.stored_plan and given.budget in (None, run.settings.budget):
        return None
    with writing(folder) as run:
        run.settings = run.settings.changed(budget=given.budget or run.settings.budget)
        return _planned(run)


def prepare(run: StoredRun) -> Prepared:
    run.refuse_later_settings()
    return plan_run(run, map)


def _planned(run: StoredRun) -> Prepared:
    prepared = prepare(run)
    run.begin(run.settings)
    log.info("The study in %s is to be told: %s.", run.folder, ", ".join(run.settings.told or ["nothing"]))
    return prepared


def _refuse_other_settings(run: StoredRun, given: Settings) -> None:
    if not run.handouts:
        raise InputError(f"{run.folder} holds a search, not a study; begin one in another folder with start_from=")
    names, asked, given = given.model_fields_set - {"budget"}, run.asked_settings(), given.anchored()
    if given.start_from and not all(Path(name).exists() for name in given.start_from):
        # Its trials are stored, so it may be gone.
        names.remove("start_from")
    for name in sorted(names):
        # What was asked for may have been settled otherwise, as a default limit is added.
        if getattr(given, name) not in (getattr(asked, name), getattr(run.settings, name)):
            raise InputError(
                f"the study in {run.folder} has {name}={excerpt(getattr(run.settings, name), 200)}, not "
                f"{excerpt(getattr(given, name), 200)}; leave that out, or begin another study with start_from="
            )


def ask(folder: Path, prepared: Prepared, count: int) -> list[str]:
    with writing(folder) as run:
        handouts, told = run.handouts, len(run.trials.archs)
        assert handouts and run.settings.population
        room = run.settings.budget + run.start.reused - told - len(handouts.pending) if run.settings.budget else count
        wanted = max(0, min(count, room))
        if told >= handouts.proposed_after + run.settings.population:
            handouts.proposed = []
        before = len(handouts.pending)
        with closing(generations(run, prepared, handouts)) as coming:
            while (lacking := before + wanted - len(handouts.pending)) > 0:
                if not handouts.proposed:
                    handouts.proposed, handouts.proposed_after = next(coming, []), told
                if not handouts.proposed:
                    break
                handouts.pending += handouts.proposed[:lacking]
                handouts.proposed = handouts.proposed[lacking:]
        if asked := handouts.pending[before:]:
            run.results.finished = False
            run.save_study()
    if len(asked) < count:
        reason = "No more architectures are left" if len(asked) < wanted else "The budget is spent"
        log.info("%s: %d are told, and %d pending.", reason, told, len(handouts.pending))
    return asked


def tell(folder: Path, prepared: Prepared, text: str, values: Mapping[str, Any], failure: str) -> None:
    """`failure` is empty unless the evaluation failed."""
    problem = prepared.problem
    genes = np.array([problem.space.parse(text)])
    (arch,) = problem.space.texts(genes)
    if not is_searched(problem, genes)[0]:
        raise InputError(f"{arch} has a size, or lacks a table's row, that puts it outside the study")
    numbers = _numbers(values, prepared, is_failure=bool(failure))
    # Outside the lock, since a built-in objective may be slow.
    given = {name: np.array([numbers[name]]) for name in problem.settings.told or ()}
    if failure or not np.isfinite([*given.values()]).all():
        given = {each.name: np.array([np.nan]) for each in problem.objectives if each.job_size} | given
    (row,), (error,) = prepared.evaluator(problem.objectives, genes, given)
    if failure:
        error = " ".join(failure.split())[:MAX_REASON]
        # The loop knows a failure by its NaN.
        row[:] = row if np.isnan(row).any() else np.nan
    elif unusable := [name for name in problem.settings.told or () if not np.isfinite(numbers[name])]:
        error = f"{unusable[0]} was told as {numbers[unusable[0]]}"
    for name, computed in zip(problem.names, row, strict=True):
        if name in numbers and name not in given and abs(numbers[name] - computed) > SAME_SHARE * abs(computed):
            raise InputError(
                f"archfront computes {name} itself, as {computed:g} and not {numbers[name]:g}; "
                "to tell your own, give the objective another name"
            )
    with writing(folder) as run:
        _record(run, Trials(np.zeros(1, dtype=np.int64), [arch], row[None], [error]))


def _numbers(values: Mapping[str, Any], prepared: Prepared, *, is_failure: bool) -> dict[str, float]:
    told, numbers = prepared.problem.settings.told or (), {}
    for name, value in values.items():
        if name not in prepared.problem.names:
            raise unknown_name("objective", name, told or prepared.problem.names)
        try:
            numbers[name] = np.nan if value is None else float(value)
        except (TypeError, ValueError, OverflowError, RuntimeError) as error:
            raise InputError(f"{name} is {excerpt(value)}, not a number") from error
    if is_failure:
        return dict.fromkeys(told, np.nan)
    if missing := [name for name in told if name not in numbers]:
        raise InputError(f"no value is given for {', '.join(missing)}; if the evaluation failed, pass failed=")
    return numbers


def _record(run: StoredRun, trial: Trials) -> None:
    handouts, (arch,) = run.handouts, trial.archs
    assert handouts and run.settings.population
    if (row := run.row_of.get(arch)) is not None:
        # A queue may run one job twice, and a job that failed may be run again.
        if run.trials.errors[row] and trial.errors[0]:
            return
        if not run.trials.errors[row]:
            told = [run.names.index(name) for name in run.settings.told or ()]
            if not trial.errors[0] and (run.trials.values[row, told] == trial.values[0, told]).all():
                return
            before = {run.names[column]: run.figures(arch)[run.names[column]] for column in told}
            raise InputError(f"{arch} was already told {before}, and a finished trial never changes")
    elif arch not in handouts.pending:
        log.info("%s was not asked for, and joins the study as a trial of your own.", arch)
    handouts.pending = [each for each in handouts.pending if each != arch]
    handouts.proposed = [each for each in handouts.proposed if each != arch]
    trial.generations[0] = len(run.trials.archs) // run.settings.population
    run.plan.scale = with_told_ranges(run.plan.scale, run.settings, np.vstack([run.trials.values, trial.values]))
    run.results.finished, run.results.seconds = False, max(0, time.time() - handouts.began)
    run.save_study(trial)
