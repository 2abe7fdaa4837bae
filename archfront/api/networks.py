"""`evaluate`, `train` and `export`."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from archfront.api.command import command
from archfront.api.stored_run import NetworkChoice, RunArgument, TrustOption, WinnerOption, reload
from archfront.common.errors import InputError
from archfront.common.folders import user_path
from archfront.common.messages import log
from archfront.problem.option_types import AnyTable, Commas, Names, OptionalPath, Parsed, PathOrName, flag
from archfront.problem.options import (
    DataOption,
    ExecutionOptions,
    Limits,
    PrecisionOption,
    ProblemOptions,
    SeedOption,
    SpaceChoice,
    TrainingOptions,
)

if TYPE_CHECKING:
    import pandas

    from archfront.api.result import Result
    from archfront.tables.writer import Columns


class EvaluateOptions(WinnerOption, TrainingOptions, SpaceChoice, SeedOption, TrustOption, ExecutionOptions):
    """The options of `evaluate`."""

    target: Parsed["Result | AnyTable | Iterable[str]", Any] = Field(
        kw_only=False, description="A run, a network's file, a file of architectures, or timm:NAME."
    )


@command(EvaluateOptions)
def evaluate(options: EvaluateOptions) -> "pandas.DataFrame":
    """Measure top-1 and top-5 on test images. A run keeps the weights and the scores.

    Returns:
        A row for each network, with `top1`, `top5` and `top1_margin` in percent, and the count of `images`.

    Example:
        >>> archfront.evaluate("timm:mobilenetv3_large_100", data="imagenet/val")
    """
    import pandas

    return pandas.DataFrame(_evaluate(options))


def _evaluate(options: EvaluateOptions) -> "Columns":
    from archfront.api.result import Result
    from archfront.deploy.predict import is_network_file
    from archfront.runs.evaluate import evaluate_run
    from archfront.spaces.catalogue import recognise
    from archfront.store.database import FILE
    from archfront.tables.architectures import read_architectures
    from archfront.winners.evaluate import evaluate_file, evaluate_table, evaluate_timm

    target, given = options.target, ProblemOptions.taken_from(options)
    if isinstance(target, str) and recognise(target):
        target = [target]
    path = user_path(target) if isinstance(target, str | Path) else None
    if isinstance(target, Result) or (path and (path / FILE).exists()):
        folder, trusted = options.locate(target)
        with options.executor() as executor:
            table = evaluate_run(folder, options.winner, given, trusted, executor)
        reload(target)
        return table
    if options.winner is not None:
        raise InputError("--winner has no use here: only a run has winners")
    if isinstance(target, str) and target.startswith("timm:"):
        return evaluate_timm(target, given)
    if path and is_network_file(path):
        return evaluate_file(path, given)
    with options.executor() as executor:
        return evaluate_table(read_architectures(target), given, executor)


class TrainOptions(RunArgument, NetworkChoice, TrainingOptions, TrustOption, ExecutionOptions):
    """The options of `train`."""

    recipe: PathOrName = flag("short, fine-tune, darts-imagenet, or a TOML file.", "NAME")
    batch_size: int | None = flag("Over all processes together.", "N")
    learning_rate: float | None = flag("In place of the recipe's.", "X")
    teacher: PathOrName = flag("A pretrained model to distil.", "timm:NAME")
    replace: bool = flag("Store the new weights even if they are worse.", default=False)


@command(TrainOptions)
def train(options: TrainOptions) -> "pandas.DataFrame":
    """Train a network of a run, and store its weights there. The same command resumes it.

    It starts from the weights that the run has for it, or else from the run's supernet or `--weights`.
    With `--weights none` it starts from scratch. Of the old and the new weights, the better on held-out images stay.

    Returns:
        The network's row, as `evaluate` gives it. Under torchrun, only the first process gets one.

    Example:
        >>> archfront.train("results/darts-001", winner=2, data="cifar10", epochs=50)
    """
    import pandas

    from archfront.runs.train import train_in_run

    folder, trusted = options.locate(options.run)
    table = train_in_run(
        folder,
        winner=options.winner,
        arch=options.arch,
        options=options,
        recipe=options.recipe,
        changes={"batch_size": options.batch_size, "learning_rate": options.learning_rate},
        teacher=options.teacher,
        replaces=options.replace,
        execution=options,
        trusted=trusted,
    )
    reload(options.run)
    return pandas.DataFrame(table)


class ExportOptions(RunArgument, NetworkChoice, Limits, PrecisionOption, DataOption, TrustOption):
    """The options of `export`."""

    out: OptionalPath = flag("The folder to write; by default one under DIR/exports.", "FOLDER")
    format: Parsed[Names, Annotated[list[str], Commas]] = flag(
        "onnx, litert, micro, mediapipe, openvino, ncnn, coreml, safetensors, torch or ofa.", "A,B,…", default=[]
    )
    untrained: bool = flag("Allow a network that has no trained weights.", default=False)
    int8: bool = flag("Write int8, calibrated on --data. ONNX also stays in float.", default=False)
    max_loss: float | None = flag("The points of top-1 that int8 may lose; 1 with --int8.", "X")


@dataclass(frozen=True)
class Export:
    """What `export` wrote. `files` ends with the card, whose content is `card`."""

    arch: str
    folder: Path
    files: list[Path]
    card: dict[str, Any]


@command(ExportOptions)
def export(options: ExportOptions) -> Export:
    """Write a network as files that run without archfront: a winner, any architecture, or the best within a budget.

    Returns:
        The network's `arch`, the `folder`, its `files` and the `card`.

    Example:
        >>> archfront.export(result, max={"latency": 5}, format="litert", int8=True).files
    """
    from archfront.deploy.export.exporter import Request
    from archfront.store.run import writing
    from archfront.winners.builder import Builder
    from archfront.winners.export import default_folder, export_network
    from archfront.winners.lookup import best_within, named_network

    has_budget = bool(options.max or options.min)
    if has_budget and (options.winner is not None or options.arch):
        raise InputError("choose by --winner, by --arch or by a budget, not by two of them")
    folder, trusted = options.locate(options.run)
    with writing(folder) as run:
        space = run.space(trusted)
        build = Builder(run, space).build
        if has_budget:
            arch = best_within(run, options, build, space, trained_only=not options.untrained)
        else:
            arch = named_network(space, run.results.winners, options.winner, options.arch)
        if arch not in run.results.trained and not options.untrained:
            raise InputError(
                "the network has no trained weights. Give it some with `archfront evaluate` or `archfront train`, "
                "or export it as it is with --untrained"
            )
        target = options.out or default_folder(run, arch)
        formats = [name.strip() for given in options.format for name in given.split(",")]
        request = Request(formats, options.precision, options.int8, options.max_loss, options.data)
        card = export_network(run, space, arch, target, request, build)
    reload(options.run)
    for name in set(run.latencies) - run.results.timed.get(arch, {}).keys():
        log.info("%s is predicted, not verified on %s.", name, run.plan.profiles[name].device)
    names = [*card["files"], "card.json"]
    log.info("%s holds %s.", target, ", ".join(names))
    return Export(arch, target, [target / name for name in names], card)
