from typing import Annotated

from typer import Argument

from archfront.cli import options as o
from archfront.cli.printing import print_table


def score(
    file: Annotated[str, Argument(help="A CSV with an architecture column, one architecture a line, or a net.config.")],
    space: o.Space = None,
    objectives: o.Objectives = None,
    device_profile: o.DeviceProfile = None,
    precision: o.Precision = None,
    resolution: o.Resolution = None,
    classes: o.Classes = None,
    stem: o.Stem = None,
    surrogate: o.Surrogate = None,
    threshold: o.Threshold = None,
    predictor: o.Predictor = None,
    seed: o.Seed = None,
    data: o.Data = None,
    weights: o.Weights = None,
    epochs: o.Epochs = None,
    table: o.Table = None,
    maximize: o.Maximize = None,
    missing: o.Missing = None,
    workers: o.Workers = None,
    ray_address: o.RayAddress = None,
) -> None:
    """Compute objectives for a file's architectures, in its order. Their spelling tells the space."""
    flags = o.given(locals(), "file")
    from archfront.problem.score_table import score_table
    from archfront.problem.settings import ProblemSettings, make_settings
    from archfront.tables.architectures import read_architectures
    from archfront.tables.published import table_path

    print_table(score_table(make_settings(ProblemSettings, **flags), read_architectures(table_path(file))))
