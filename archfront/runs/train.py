"""`archfront train`: train one network of a run, and store its weights there."""

import json
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from archfront.common.errors import InputError
from archfront.common.files import digest
from archfront.common.messages import log
from archfront.problem.options import ExecutionOptions, TrainingOptions
from archfront.reports.files import write_outputs
from archfront.store.run import StoredRun, writing
from archfront.tables.writer import Columns
from archfront.training.distributed import device, process_group, rank, total
from archfront.training.finishing import Finishing
from archfront.training.recipes import default_recipe_name, load_recipe
from archfront.weights.timm_teacher import load_teacher
from archfront.winners.builder import Builder
from archfront.winners.evaluate import accuracy_table
from archfront.winners.files import write_winners
from archfront.winners.lookup import named_network
from archfront.winners.networks import stored_network
from archfront.winners.run_data import fitting_data, follow_if_moved
from archfront.winners.trained import (
    discard,
    is_no_worse,
    require_same_classes,
    run_weights,
    source_in_run,
    store_trained,
)


def train_in_run(
    folder: Path,
    *,
    winner: int | None,
    arch: str | None,
    options: TrainingOptions,
    recipe: str | None,
    changes: dict[str, Any],
    teacher: str | None,
    replaces: bool,
    execution: ExecutionOptions,
    trusted: Collection[Any],
) -> Columns:
    """Train one network of a run, store its weights, and return its accuracy.

    `changes` are to the recipe. Under torchrun the table is empty in all processes but the first.

    Unless it `replaces` them, weights that are better on held-out images stay.
    Repeated after it was stopped, it finishes that training. Repeated after it ended, it trains further.
    """
    with process_group(), nullcontext(StoredRun(folder)) if rank() else writing(folder) as run:
        space = run.space(trusted)
        arch = named_network(space, run.results.winners, winner, arch)
        data, weights = fitting_data(run, options, arch), run_weights(run, options.weights)
        data.require_training()
        if not rank():
            follow_if_moved(run, data)
        asked = [arch, data.name, options.weights and weights, options.epochs, recipe, changes, teacher]
        request = digest(json.dumps(asked))
        if _broadcast_from_first(run.results.unreported_training == request):
            return {} if rank() else _report(run, arch, was_stopped=True)
        genes, trained = np.array([space.parse(arch)]), run.results.trained.get(arch)
        if trained and options.weights is None:
            require_same_classes(trained, data)
            module, origin, is_pretrained = stored_network(run, space, arch), f"weights {trained.origin}", True
            weights, data = trained.started_from, replace(data, learned_with=trained.preprocessing)
        else:
            source = source_in_run(run, space, genes, data, weights)
            module, origin, is_pretrained = source.network(genes[0]), source.origin, source.is_pretrained
            data = replace(data, learned_with=source.preprocessing(genes[0]))
        chosen = load_recipe(recipe or default_recipe_name(pretrained=is_pretrained), epochs=options.epochs, **changes)
        if not chosen.epochs:
            raise InputError(
                "--epochs is 0, so there is nothing to train; `archfront evaluate` scores a network as it is"
            )
        finishing = Finishing(replace(space, classes=len(data.classes)), data, chosen, origin, folder / "checkpoints")
        if teacher is not None:
            finishing = replace(finishing, teacher=load_teacher(teacher, data))
        with execution.executor() as executor:
            finished = finishing([module], genes, executor)[0]
        if trained and options.weights is None:
            finished = finished._replace(epochs=trained.epochs + finished.epochs)
        is_kept = replaces or is_no_worse(run, space, arch, finished, data)
        if rank():
            return {}
        with run.transaction():
            if is_kept:
                store_trained(run, arch, finished, data, weights)
            else:
                discard(run, finished)
            run.results.unreported_training = request
            write_winners(run, Builder(run, space))
            write_outputs(run)
        return _report(run, arch, was_stopped=False)


def _broadcast_from_first(fact: bool) -> bool:
    """Return the first process's value of `fact` in every process. Only the first holds the store's lock."""
    return bool(total(torch.tensor(int(fact and not rank()), device=device())))


def _report(run: StoredRun, arch: str, *, was_stopped: bool) -> Columns:
    if was_stopped:
        log.info("This training was stopped after it had stored its weights. Repeat the command to train further.")
    run.results.unreported_training = ""
    run.save()
    return accuracy_table(run, [arch])
