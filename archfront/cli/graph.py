from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from archfront.cli import options as o
from archfront.cli.printing import print_table
from archfront.common.errors import InputError
from archfront.common.files import write_file
from archfront.common.messages import log
from archfront.tables.writer import csv_text


def graph(
    targets: Annotated[
        list[str] | None, Argument(help="Architectures, files of them, timm:NAME, or module:name for a torch model.")
    ] = None,
    out: Annotated[Path | None, Option(help="A new folder; results/graph-NNN by default.", metavar="DIR")] = None,
    extremes: Annotated[bool, Option("--extremes", help="Show the best and the worst of --space.")] = False,
    by: Annotated[
        str, Option(help="The graph score by which --extremes are best and worst.", metavar="NAME")
    ] = "avg_deg",
    graphml: Annotated[bool, Option(help="Write GraphML, which takes 40 bytes an edge: 760 MB for ResNet-50.")] = True,
    space: o.Space = None,
    resolution: o.Resolution = None,
    stem: o.Stem = None,
    surrogate: o.Surrogate = None,
    threshold: o.Threshold = None,
    seed: o.Seed = None,
) -> None:
    """Convert networks with NASGraph's literal algorithm: GraphML, properties, and a picture of them side by side."""
    flags = o.given(locals(), "targets", "out", "extremes", "by", "graphml")
    from archfront.common.folders import new_folder, refuse_overwriting
    from archfront.nasgraph.graphml import write_graphml
    from archfront.nasgraph.picture import graphs_svg
    from archfront.problem.settings import ProblemSettings, make_settings
    from archfront.studies.graphs import best_and_worst, graphs_of

    if bool(targets) == extremes:
        raise InputError("give architectures or models to convert, or else --extremes with a --space")
    refuse_overwriting(out, ["graph.svg", "properties.csv"])
    settings = make_settings(ProblemSettings, **flags)
    names, graphs = zip(*graphs_of(targets or best_and_worst(by, settings), settings), strict=True)
    titles = (
        [f"best by {by}", f"worst by {by}"]
        if extremes
        else [f"{number}. {name}" for number, name in enumerate(names, start=1)]
    )
    folder, files = (out or new_folder("graph"), [f"graph-{number + 1}.graphml" for number in range(len(graphs))])
    for file, each in zip(files, graphs, strict=True) if graphml else ():
        write_graphml(folder / file, each)
    properties = [each.properties() for each in graphs]
    table = (
        {"arch": names}
        | {name: [known[name] for known in properties] for name in properties[0]}
        | ({"file": files} if graphml else {})
    )
    write_file(folder / "graph.svg", graphs_svg(dict(zip(titles, graphs, strict=True))))
    write_file(folder / "properties.csv", csv_text(table))
    print_table(table)
    log.info("Picture: %s", folder / "graph.svg")
