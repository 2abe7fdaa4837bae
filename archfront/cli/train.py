from typing import Annotated

from typer import Option

from archfront.cli import options as o
from archfront.cli.printing import print_table


def train(
    folder: o.Run,
    winner: o.Winner = None,
    arch: o.Arch = None,
    recipe: Annotated[
        str | None, Option(help="short, fine-tune, darts-imagenet, or a TOML file.", metavar="NAME")
    ] = None,
    batch_size: Annotated[int | None, Option(help="Over all processes together.", metavar="N")] = None,
    learning_rate: Annotated[float | None, Option(metavar="X", help="In place of the recipe's.")] = None,
    data: o.Data = None,
    weights: o.Weights = None,
    epochs: o.Epochs = None,
    trust: o.Trust = None,
    workers: o.Workers = None,
    ray_address: o.RayAddress = None,
) -> None:
    """Train a network of a run, and store its weights there. The same command resumes it.

    It starts from the weights that the run has for it, or else from OFA's supernet.
    With `--weights none` it starts from scratch.
    """
    from archfront.problem.settings import ProblemSettings, make_settings
    from archfront.winners.evaluate import train_in_run

    settings = make_settings(
        ProblemSettings, data=data, weights=weights, epochs=epochs, workers=workers, ray_address=ray_address
    )
    changes = {"batch_size": batch_size, "learning_rate": learning_rate}
    if table := train_in_run(folder, (winner, arch), settings, recipe, changes, trust or ()):
        print_table(table)
