"""Train one network of a run, and store its weights there."""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from archfront.common.errors import InputError
from archfront.problem.settings import Execution, TrainingSettings
from archfront.reports.files import write_outputs
from archfront.store.run import StoredRun, writing
from archfront.tables.writer import Columns
from archfront.training.finishing import Finishing
from archfront.training.ranks import process_group, rank
from archfront.training.recipes import default_recipe_name, load_recipe
from archfront.winners.builder import Builder
from archfront.winners.evaluate import accuracy_table
from archfront.winners.files import write_winners
from archfront.winners.lookup import named_network
from archfront.winners.networks import stored_network
from archfront.winners.trained import require_same_classes, run_data, source_in_run, store_trained


def train_in_run(
    folder: Path,
    *,
    winner: int | None,
    arch: str | None,
    settings: TrainingSettings,
    recipe: str | None,
    changes: dict[str, Any],
    execution: Execution,
    trusted: Collection[Any],
) -> Columns:
    """`changes` are to the recipe. Under torchrun the table is empty in all processes but the first."""
    with process_group(), nullcontext(StoredRun(folder)) if rank() else writing(folder) as run:
        space, data = run.space(trusted), run_data(run, settings.data)
        arch = named_network(space, run.results.winners, winner, arch)
        genes, trained = np.array([space.parse(arch)]), run.results.trained.get(arch)
        if trained and settings.weights is None:
            require_same_classes(trained, data)
            module, origin, has_learned = stored_network(run, space, arch), f"weights {trained.origin}", True
        else:
            source = source_in_run(run, space, genes, data, settings.weights)
            module, origin, has_learned = source.network(genes[0]), source.origin, source.has_learned
        chosen = load_recipe(recipe or default_recipe_name(pretrained=has_learned), epochs=settings.epochs, **changes)
        if not chosen.epochs:
            raise InputError(
                "--epochs is 0, so there is nothing to train; `archfront evaluate` scores a network as it is"
            )
        finishing = Finishing(replace(space, classes=len(data.classes)), data, chosen, origin, folder / "checkpoints")
        with execution.executor() as executor:
            store_trained(run, arch, finishing([module], genes, executor)[0], data)
        if rank():
            return {}
        write_winners(run, Builder(run, space))
        write_outputs(run)
        return accuracy_table(run, [arch])
