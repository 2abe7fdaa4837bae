"""`graph`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from pydantic import Field, SkipValidation

from archfront.api.command import command
from archfront.common.errors import InputError
from archfront.common.files import write_file
from archfront.common.folders import new_folder, refuse_overwriting
from archfront.common.messages import log
from archfront.common.staging import together
from archfront.problem.option_types import AnyTable, OptionalPath, Parsed, as_list, flag
from archfront.problem.options import ChannelGraphOptions, ProblemOptions, SeedOption, SpaceChoice

if TYPE_CHECKING:
    import networkx
    import pandas
    from torch import nn

    from archfront.nasgraph.channel_graph import ChannelGraph


class GraphOptions(SpaceChoice, ChannelGraphOptions, SeedOption):
    """The options of `graph`."""

    targets: Parsed["AnyTable | nn.Module | Sequence[AnyTable | nn.Module]", SkipValidation[list[Any]]] = Field(
        default=cast(Any, None),
        kw_only=False,
        description="Architectures, files of them, timm:NAME, or module:name for a torch model.",
    )
    out: OptionalPath = flag("A new folder; results/graph-NNN by default.", "DIR")
    extremes: bool = flag("Show the best and the worst of --space.", default=False)
    by: str = flag(
        "The graph score by which --extremes are best and worst; avg_deg by default.", "NAME", default="avg_deg"
    )
    graphml: bool = flag("Write GraphML, which takes 40 bytes an edge: 760 MB for ResNet-50.", default=True)


@dataclass(frozen=True, eq=False)
class GraphResult:
    """What `graph` wrote, with a row of `properties` for each network."""

    folder: Path
    properties: "pandas.DataFrame"
    _graphs: Sequence["ChannelGraph"] = field(repr=False)

    def to_networkx(self, index: int = 0) -> "networkx.DiGraph":
        """Return the graph of one row of `properties`, with the nodes and attributes of its GraphML file."""
        from archfront.nasgraph.graphml import as_networkx

        return as_networkx(self._graphs[index])


@command(GraphOptions)
def graph(options: GraphOptions) -> GraphResult:
    """Convert networks with NASGraph's literal algorithm: GraphML, properties, and a picture of them side by side.

    Returns:
        The `folder`, the graphs' `properties`, and `to_networkx`.

    Example:
        >>> archfront.graph([my_module, "timm:resnet18"]).properties
    """
    import pandas
    from torch import nn

    from archfront.nasgraph.graphml import write_graphml
    from archfront.nasgraph.picture import graphs_svg
    from archfront.research.graphs import best_and_worst, build_graphs
    from archfront.tables.writer import Columns, csv_text

    targets = [options.targets] if isinstance(options.targets, nn.Module) else as_list(options.targets)
    if bool(targets) == options.extremes:
        raise InputError("give architectures or models to convert, or else --extremes with a --space")
    refuse_overwriting(options.out, ["graph.svg", "properties.csv"])
    given = ProblemOptions.taken_from(options)
    names, graphs = zip(*build_graphs(targets or best_and_worst(options.by, given), given), strict=True)
    titles = [f"{number}. {name}" for number, name in enumerate(names, start=1)]
    if options.extremes:
        titles = [f"best by {options.by}", f"worst by {options.by}"]
    folder, properties = options.out or new_folder("graph"), [each.properties() for each in graphs]
    table: Columns = {"arch": list(names)} | {name: [known[name] for known in properties] for name in properties[0]}
    with together(folder) as staged:
        if options.graphml:
            table["file"] = [f"graph-{index + 1}.graphml" for index in range(len(graphs))]
            for file, each in zip(table["file"], graphs, strict=True):
                write_graphml(staged / file, each)
        write_file(staged / "graph.svg", graphs_svg(dict(zip(titles, graphs, strict=True))))
        write_file(staged / "properties.csv", csv_text(table))
    log.info("Picture: %s", folder / "graph.svg")
    return GraphResult(folder, pandas.DataFrame(table), graphs)
