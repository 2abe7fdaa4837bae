"""`graph`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import networkx
from torch import nn

from archfront.api.arguments import (
    AnyPath,
    AnySpace,
    AnyTable,
    Numbers,
    optional_path,
    options_of,
    pandas,
    several,
)
from archfront.common.errors import InputError
from archfront.common.files import write_file
from archfront.common.folders import new_folder, refuse_overwriting
from archfront.common.messages import log
from archfront.common.plugins import using
from archfront.common.staging import together
from archfront.nasgraph.channel_graph import ChannelGraph
from archfront.nasgraph.graphml import as_networkx, write_graphml
from archfront.nasgraph.picture import graphs_svg
from archfront.problem.settings import ProblemSettings, make_settings
from archfront.research.graphs import best_and_worst, graphs_of
from archfront.tables.writer import Columns, csv_text


@dataclass(frozen=True, eq=False)
class GraphResult:
    folder: Path
    properties: "pandas.DataFrame"
    _graphs: Sequence[ChannelGraph] = field(repr=False)

    def to_networkx(self, index: int = 0) -> networkx.DiGraph:
        """The graph of one row of `properties`, with the nodes and attributes of its GraphML file."""
        return as_networkx(self._graphs[index])


def graph(
    targets: "AnyTable | nn.Module | Sequence[AnyTable | nn.Module] | None" = None,
    *,
    out: AnyPath | None = None,
    extremes: bool = False,
    by: str = "avg_deg",
    graphml: bool = True,
    space: AnySpace | None = None,
    resolution: Numbers | None = None,
    stem: Literal["imagenet", "cifar"] | None = None,
    surrogate: Numbers | None = None,
    threshold: float | None = None,
    seed: int | None = None,
) -> GraphResult:
    """Convert architectures, torch models or `timm:NAME` with NASGraph's literal algorithm."""
    options = options_of(locals(), "targets", "out", "extremes", "by", "graphml")
    listed = [targets] if isinstance(targets, nn.Module) else several(targets)
    if bool(listed) == extremes:
        raise InputError("give architectures or models to convert, or else --extremes with a --space")
    refuse_overwriting(optional_path(out), ["graph.svg", "properties.csv"])
    settings = make_settings(ProblemSettings, **options.named)
    with using(options.objects):
        names, graphs = zip(*graphs_of(listed or best_and_worst(by, settings), settings), strict=True)
    titles = (
        [f"best by {by}", f"worst by {by}"]
        if extremes
        else [f"{place + 1}. {name}" for place, name in enumerate(names)]
    )
    folder, properties = optional_path(out) or new_folder("graph"), [each.properties() for each in graphs]
    table: Columns = {"arch": list(names)} | {name: [known[name] for known in properties] for name in properties[0]}
    with together(folder) as staged:
        if graphml:
            table["file"] = [f"graph-{place + 1}.graphml" for place in range(len(graphs))]
            for file, each in zip(table["file"], graphs, strict=True):
                write_graphml(staged / file, each)
        write_file(staged / "graph.svg", graphs_svg(dict(zip(titles, graphs, strict=True))))
        write_file(staged / "properties.csv", csv_text(table))
    log.info("Picture: %s", folder / "graph.svg")
    return GraphResult(folder, pandas.DataFrame(table), graphs)
