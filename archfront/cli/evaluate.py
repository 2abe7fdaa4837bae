from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from archfront.cli import options as o
from archfront.cli.printing import print_table


def evaluate(
    target: Annotated[str, Argument(help="A run, a file of architectures, or timm:NAME.")],
    data: o.Data = None,
    weights: o.Weights = None,
    epochs: o.Epochs = None,
    space: o.Space = None,
    resolution: o.Resolution = None,
    stem: o.Stem = None,
    seed: o.Seed = None,
    trust: o.Trust = None,
    workers: o.Workers = None,
    ray_address: o.RayAddress = None,
) -> None:
    """Measure top-1 and top-5 on test images. A run keeps the weights and the figures."""
    flags: dict[str, Any] = o.given(locals(), "target", "trust")
    from archfront.problem.settings import ProblemSettings, make_settings
    from archfront.store.database import FILE
    from archfront.winners import evaluate as evaluating

    settings = make_settings(ProblemSettings, **flags)
    if target.startswith("timm:"):
        print_table(evaluating.evaluate_timm(target, settings))
    elif Path(target, FILE).exists():
        print_table(evaluating.evaluate_run(Path(target), settings, trust or ()))
    else:
        print_table(evaluating.evaluate_file(Path(target), settings))
