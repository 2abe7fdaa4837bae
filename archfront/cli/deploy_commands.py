"""The commands that take a network to a device."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import archfront
from archfront.cli import options as o
from archfront.cli.printing import print_frame, print_run, print_table


def evaluate(
    target: Annotated[str, Argument(help="A run, a network's file, a file of architectures, or timm:NAME.")],
    winner: Annotated[int | None, Option(help="Only this winner of a run.", metavar="N")] = None,
    data: o.Data = None,
    imagenet: o.ImageNet = None,
    weights: o.Weights = None,
    epochs: o.Epochs = None,
    mirror: o.Mirror = None,
    space: o.Space = None,
    resolution: o.Resolution = None,
    stem: o.Stem = None,
    seed: o.Seed = None,
    trust: o.Trust = None,
    workers: o.Workers = None,
    ray_address: o.RayAddress = None,
) -> None:
    """Measure top-1 and top-5 on test images. A run keeps the weights and the figures."""
    print_frame(archfront.evaluate(**o.given(locals())))


def train(
    folder: o.RunFolder,
    winner: o.Winner = None,
    arch: o.Arch = None,
    recipe: Annotated[
        str | None, Option(help="short, fine-tune, darts-imagenet, or a TOML file.", metavar="NAME")
    ] = None,
    batch_size: Annotated[int | None, Option(help="Over all processes together.", metavar="N")] = None,
    learning_rate: Annotated[float | None, Option(metavar="X", help="In place of the recipe's.")] = None,
    teacher: Annotated[str | None, Option(metavar="timm:NAME", help="A pretrained model to distil.")] = None,
    replace: Annotated[bool, Option("--replace", help="Store the new weights even if they are worse.")] = False,
    data: o.Data = None,
    imagenet: o.ImageNet = None,
    weights: o.Weights = None,
    epochs: o.Epochs = None,
    mirror: o.Mirror = None,
    trust: o.Trust = None,
    workers: o.Workers = None,
    ray_address: o.RayAddress = None,
) -> None:
    """Train a network of a run, and store its weights there. The same command resumes it.

    It starts from the weights that the run has for it, or else from the run's supernet or `--weights`.
    With `--weights none` it starts from scratch. Of the old and the new weights, the better on held-out images stay.
    """
    if len(table := archfront.train(folder, **o.given(locals(), "folder"))):
        print_frame(table)


def export(
    folder: o.RunFolder,
    winner: o.Winner = None,
    arch: o.Arch = None,
    max: o.Max = None,
    min: o.Min = None,
    out: Annotated[
        Path | None, Option(help="The folder to write; by default one under DIR/exports.", metavar="FOLDER")
    ] = None,
    format: Annotated[
        str | None, Option(help="onnx, litert, openvino, ncnn, coreml, safetensors, torch or ofa.", metavar="A,B,…")
    ] = None,
    untrained: Annotated[bool, Option("--untrained", help="Allow a network that has no trained weights.")] = False,
    precision: Annotated[str | None, Option(help="By default the run's.", metavar="float32|float16|int8")] = None,
    int8: Annotated[bool, Option("--int8", help="Write int8, calibrated on --data. ONNX also stays in float.")] = False,
    max_loss: Annotated[
        float | None, Option(help="The points of top-1 that int8 may lose; 1 with --int8.", metavar="X")
    ] = None,
    data: o.Data = None,
    trust: o.Trust = None,
) -> None:
    """Write a network as files that run without archfront: a winner, any architecture, or the best within a budget."""
    made = archfront.export(folder, **o.given(locals(), "folder"))
    figures = {name: [figure["value"]] for name, figure in made.card["figures"].items()}
    print_table({"arch": [made.arch]} | figures | {"weights": [made.card["weights"]], "folder": [str(made.folder)]})


def profile(
    out: Annotated[Path | None, Option(help="The profile to write; profile.json by default.", metavar="FILE")] = None,
    kit: Annotated[
        Path | None, Option(help="Write a kit for another device to time, and no profile.", metavar="DIR")
    ] = None,
    timings: Annotated[
        Path | None, Option(help="Fit the profile to a CSV of milliseconds, or to a benchmark's log.", metavar="FILE")
    ] = None,
    column: Annotated[str | None, Option(help="The column of --timings.", metavar="NAME")] = None,
    device: Annotated[str | None, Option(help="The device's name in reports.", metavar="NAME")] = None,
    runtime: Annotated[
        str | None,
        Option(help="onnxruntime, litert, openvino, ncnn or torch; any name with --timings.", metavar="NAME"),
    ] = None,
    provider: Annotated[
        str | None, Option(help="An execution provider of ONNX Runtime, or torch's cpu or cuda.", metavar="NAME")
    ] = None,
    threads: Annotated[int | None, Option(help="1 by default.", metavar="N")] = None,
    batch: Annotated[int | None, Option(help="1 by default.", metavar="N")] = None,
    networks: Annotated[int, Option(help="How many whole networks to time.", metavar="N", min=10, max=10_000)] = 24,
    precision: o.Precision = None,
    space: o.Space = None,
    resolution: o.Resolution = None,
    width: o.Width = None,
    classes: o.Classes = None,
    stem: o.Stem = None,
    data: o.Data = None,
    imagenet: o.ImageNet = None,
) -> None:
    """Make a device profile: by timing this machine, or from the timings of another device."""
    table = archfront.profile(**o.given(locals()))
    if timings or not kit:
        print_frame(table)


def verify(
    folder: o.RunFolder,
    kit: Annotated[
        Path | None, Option(help="Write the winners as a kit, for the device to time.", metavar="FOLDER")
    ] = None,
    timings: Annotated[Path | None, Option(help="The kit's timings.csv filled in, or a log.", metavar="FILE")] = None,
    objective: Annotated[
        str | None, Option(help="The latency_NAME that was timed, where there are several.", metavar="NAME")
    ] = None,
    column: Annotated[str | None, Option(help="The column of --timings.", metavar="NAME")] = None,
    runtime: Annotated[str | None, Option(help="Of the kit; by default the profile's.", metavar="NAME")] = None,
    precision: Annotated[str | None, Option(help="Of the kit; by default the run's.", metavar="float32|int8")] = None,
    data: o.MovedData = None,
    trust: o.Trust = None,
) -> None:
    """Time a run's winners on their own device. One that breaks a constraint gives way to the next."""
    result = archfront.verify(folder, **o.given(locals(), "folder"))
    if timings:
        print_run(result)
