from pathlib import Path
from typing import Annotated

from typer import Option

from archfront.cli import options as o
from archfront.cli.printing import print_table
from archfront.common.errors import InputError
from archfront.common.messages import log
from archfront.tables.reader import split_names


def export(
    folder: o.Run,
    winner: o.Winner = None,
    arch: o.Arch = None,
    max: o.Max = None,
    min: o.Min = None,
    out: Annotated[
        Path | None, Option(help="The folder to write; by default one under DIR/exports.", metavar="FOLDER")
    ] = None,
    format: Annotated[
        str | None, Option(help="Any of onnx, safetensors, torch and ofa; all by default.", metavar="A,B,…")
    ] = None,
    untrained: Annotated[bool, Option("--untrained", help="Allow a network that has no trained weights.")] = False,
    int8: Annotated[bool, Option("--int8", help="Also write int8 ONNX, calibrated on --data.")] = False,
    max_loss: Annotated[float, Option(help="The points of top-1 that int8 may lose.", metavar="X")] = 1.0,
    data: o.Data = None,
    trust: o.Trust = None,
) -> None:
    """Write a network as files that run without archfront: a winner, any architecture, or the best within a budget."""
    from archfront.problem.settings import ProblemSettings, make_settings
    from archfront.reports.cards import network_figures, weights_origin
    from archfront.store.run import digest, writing
    from archfront.winners.builder import Workshop
    from archfront.winners.lookup import best_within, named_network

    if (max or min) and (winner is not None or arch):
        raise InputError("choose by --winner, by --arch or by a budget, not by two of them")
    with writing(folder) as run:
        workshop = Workshop(run, run.space(trust or ()))
        if max or min:
            chosen = best_within(workshop, make_settings(ProblemSettings, max=max, min=min), trained_only=not untrained)
        else:
            chosen = named_network(workshop, winner, arch)
        if chosen not in run.results.trained and not untrained:
            raise InputError(
                "the network has no trained weights. Give it some with `archfront evaluate` or `archfront train`, "
                "or export it as it is with --untrained"
            )
        from archfront.winners.evaluate import run_data
        from archfront.winners.export import export_network

        target = out or folder / "exports" / f"network-{digest(chosen)[:8]}"
        quantising = (run_data(run, data), max_loss) if int8 else None
        files = export_network(workshop, chosen, target, split_names(format or ""), quantising)
    figures = {name: [figure.value] for name, figure in network_figures(run, chosen).items()}
    print_table({"arch": [chosen]} | figures | {"weights": [weights_origin(run, chosen)], "folder": [str(target)]})
    for name in set(run.latencies) - run.results.timed.get(chosen, {}).keys():
        log.info("%s is predicted, not verified on %s.", name, run.plan.profiles[name].device)
    log.info("Wrote %s in %s.", ", ".join(file.name for file in files), target)
