"""Ask and tell: a run whose evaluations are made elsewhere. Each call holds the lock, and writes one transaction."""

import time
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from archfront.common.errors import InputError, excerpt, unknown_name
from archfront.common.messages import log
from archfront.problem.evaluator import MAX_REASON
from archfront.problem.options import RunOptions
from archfront.problem.scale import with_told_ranges
from archfront.runs.driver import check_names, new_run, refuse_taken
from archfront.runs.plan import prepare_run
from archfront.runs.proposals import propose_generations
from archfront.runs.search import PreparedRun
from archfront.runs.warm_start import RELATIVE_TOLERANCE
from archfront.store.database import FILE, Trials, sole_writer
from archfront.store.records import PendingTrials
from archfront.store.run import StoredRun, writing


def open_study(folder: Path, given: RunOptions) -> PreparedRun | None:
    """Create a study, or check that `given` contradicts nothing in the one that is there.

    Returns its prepared search, if that had to be made.
    """
    if not (folder / FILE).exists():
        if not given.objectives:
            raise InputError(f"{folder} holds no study; to begin one, give its objectives")
        if folder.is_file():
            raise InputError(f"{folder} is a file, not a folder")
        check_names(given)
        was_there = folder.exists()
        with sole_writer(folder, waits=True):
            if not (folder / FILE).exists():
                refuse_taken(folder)
                documents = {
                    "asked settings": given.with_absolute_paths().toml(),
                    "handouts": PendingTrials(began=time.time()).model_dump_json(),
                }
                with new_run(folder, given, documents, was_there=was_there) as run:
                    return _begin(run)
    run = StoredRun(folder)
    _refuse_other_options(run, given)
    if run.stored_plan and given.budget in (None, run.options.budget):
        return None
    with writing(folder) as run:
        run.options = run.options.changed(budget=given.budget or run.options.budget)
        return _begin(run)


def _begin(run: StoredRun) -> PreparedRun:
    prepared = prepare_run(run, map)
    run.reopen()
    log.info("The study in %s is to be told: %s.", run.folder, ", ".join(run.config.told or ["nothing"]))
    return prepared


def _refuse_other_options(run: StoredRun, given: RunOptions) -> None:
    if not run.study:
        raise InputError(f"{run.folder} holds a search, not a study; begin one in another folder with start_from=")
    names, asked, given = given.model_fields_set - {"budget"}, run.asked_options(), given.with_absolute_paths()
    if not all(Path(name).exists() for name in given.start_from):
        # Its trials are stored, so it may be gone.
        names.remove("start_from")
    for name in sorted(names):
        # The config may differ from what was asked, as when a default limit was added.
        if getattr(given, name) not in (getattr(asked, name), getattr(run.options, name)):
            raise InputError(
                f"the study in {run.folder} has {name}={excerpt(getattr(run.options, name), 200)}, not "
                f"{excerpt(getattr(given, name), 200)}; leave that out, or begin another study with start_from="
            )


def ask(folder: Path, prepared: PreparedRun, count: int) -> list[str]:
    """Return up to `count` new architectures, and record them as pending."""
    with writing(folder) as run:
        study, config, told = run.study, run.config, len(run.trials.archs)
        assert study
        before = len(study.pending)
        room = config.budget + run.start.reused - told - before if config.budget else count
        wanted = max(0, min(count, room))
        if told >= study.proposed_after + config.population:
            study.proposed = []
        with closing(propose_generations(run, prepared, study)) as generations:
            while (lacking := before + wanted - len(study.pending)) > 0:
                if not study.proposed:
                    study.proposed, study.proposed_after = next(generations, []), told
                if not study.proposed:
                    break
                study.pending += study.proposed[:lacking]
                study.proposed = study.proposed[lacking:]
        if asked := study.pending[before:]:
            run.results.finished = False
            run.save_study()
    if len(asked) < count:
        reason = "No more architectures are left" if len(asked) < wanted else "The budget is spent"
        log.info("%s: %d are told, and %d pending.", reason, told, len(study.pending))
    return asked


def tell(folder: Path, prepared: PreparedRun, text: str, values: Mapping[str, Any], failure: str) -> None:
    """Store an architecture's told values beside those that archfront computes. `failure` is empty unless it failed."""
    problem = prepared.problem
    genes = np.array([problem.space.parse(text)])
    (arch,) = problem.space.texts(genes)
    if not problem.contains(genes)[0]:
        raise InputError(f"{arch} has a size, or lacks a table's row, that puts it outside the study")
    numbers = _numbers(values, prepared, is_failure=bool(failure))
    # Outside the lock, since a built-in objective may be slow.
    given = {name: np.array([numbers[name]]) for name in problem.config.told}
    if failure or not np.isfinite([*given.values()]).all():
        given = {each.name: np.array([np.nan]) for each in problem.objectives if each.is_expensive} | given
    (row,), (error,) = prepared.evaluator(problem.objectives, genes, given)
    if failure:
        error = " ".join(failure.split())[:MAX_REASON]
        # The loop knows a failure by its NaN.
        row[:] = row if np.isnan(row).any() else np.nan
    elif unusable := [name for name in problem.config.told if not np.isfinite(numbers[name])]:
        error = f"{unusable[0]} was told as {numbers[unusable[0]]}"
    for name, computed in zip(problem.names, row, strict=True):
        if name in numbers and name not in given and abs(numbers[name] - computed) > RELATIVE_TOLERANCE * abs(computed):
            raise InputError(
                f"archfront computes {name} itself, as {computed:g} and not {numbers[name]:g}; "
                "to tell your own, give the objective another name"
            )
    with writing(folder) as run:
        _record(run, Trials(np.zeros(1, dtype=np.int64), [arch], row[None], [error]))


def _numbers(values: Mapping[str, Any], prepared: PreparedRun, *, is_failure: bool) -> dict[str, float]:
    told, numbers = prepared.problem.config.told, {}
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
    study, (arch,) = run.study, trial.archs
    assert study
    if (row := run.row_of.get(arch)) is not None:
        # A queue may run one job twice, and a job that failed may be run again.
        if run.trials.errors[row] and trial.errors[0]:
            return
        if not run.trials.errors[row]:
            told = [run.names.index(name) for name in run.config.told]
            if not trial.errors[0] and (run.trials.values[row, told] == trial.values[0, told]).all():
                return
            before = {run.names[column]: run.figures(arch)[run.names[column]] for column in told}
            raise InputError(f"{arch} was already told {before}, and a finished trial never changes")
    elif arch not in study.pending:
        log.info("%s was not asked for, and joins the study as a trial of your own.", arch)
    study.pending = [each for each in study.pending if each != arch]
    study.proposed = [each for each in study.proposed if each != arch]
    trial.generations[0] = len(run.trials.archs) // run.config.population
    run.plan.scale = with_told_ranges(run.plan.scale, run.config, np.vstack([run.trials.values, trial.values]))
    run.results.finished, run.results.seconds = False, max(0, time.time() - study.began)
    run.save_study(trial)
