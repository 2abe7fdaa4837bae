"""The flags that several commands share. None means that a flag was not given."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option


def _option(panel: str, text: str, metavar: str | None = None, *names: str) -> Any:
    return Option(*names, help=text, metavar=metavar, rich_help_panel=panel, show_default=False)


WHAT, HOW, DATA, TABLES, WHERE = "Space and objectives", "Selection", "Images", "Tables", "Execution"

RunFolder = Annotated[Path, Argument(help="The folder of a run.", metavar="DIR")]
Space = Annotated[
    str | None,
    _option(
        WHAT, "ofa (the default), pretrained, timm:NAME, darts, nb201, transnas, nds-darts, …, or module:Class.", "NAME"
    ),
]
Objectives = Annotated[
    list[str] | None,
    _option(
        WHAT,
        "avg_deg, graph_score, darts_score, top1_pred, top1, macs, params, memory, flash, ram, latency, a proxy, "
        "a column, or module:function.",
        "A,B,…",
    ),
]
Max = Annotated[
    list[str] | None,
    _option(WHAT, "An upper limit, such as macs=300M or latency=20. May be repeated.", "NAME=VALUE", "--max"),
]
Min = Annotated[
    list[str] | None, _option(WHAT, "A lower limit, such as top1_pred=75. May be repeated.", "NAME=VALUE", "--min")
]
Resolution = Annotated[
    list[str] | None,
    _option(WHAT, "Input sizes. ofa and pretrained take several, and pretrained also HEIGHTxWIDTH.", "PX,…"),
]
Channels = Annotated[int | None, _option(WHAT, "1 for grey input, in the pretrained spaces; 3 by default.", "1|3")]
Width = Annotated[list[str] | None, _option(WHAT, "ofa's width: 1.0 (the default), 1.2, or both.", "W,…")]
Classes = Annotated[int | None, _option(WHAT, "The number of classes, where there is no --data.", "N")]
Stem = Annotated[str | None, _option(WHAT, "The stem of DARTS networks.", "imagenet|cifar")]
Surrogate = Annotated[
    str | None, _option(WHAT, "NASGraph's surrogate in cell spaces; 16,1,3 by default.", "CHANNELS,CELLS,MODULES")
]
Threshold = Annotated[float | None, _option(WHAT, "NASGraph's threshold for an edge; 0 by default.", "X")]
Precision = Annotated[str | None, _option(WHAT, "The deployed precision.", "float32|float16|int8")]
Runtime = Annotated[
    str | None, _option(WHAT, "What times this machine: onnxruntime (the default), litert, openvino or ncnn.", "NAME")
]
Predictor = Annotated[str | None, _option(WHAT, "A predictor from `archfront fit`, for top1_pred.", "FILE")]
DeviceProfile = Annotated[
    list[str] | None,
    _option(WHAT, "A profile, OFA's Note10 folder, or `local`. Repeat it as NAME=PATH for latency_NAME.", "PATH"),
]
Range = Annotated[
    list[str] | None, _option(WHAT, "An objective's scale for the hypervolume.", "NAME=LOW:HIGH", "--range")
]

Tables = Annotated[
    list[str] | None,
    _option(TABLES, "A table of measured architectures, or a published one's name. May be repeated.", "FILE"),
]
Maximize = Annotated[list[str] | None, _option(TABLES, "Columns or functions of which more is better.", "COLUMN")]
Missing = Annotated[list[str] | None, _option(TABLES, "A placeholder that is no measurement.", "COLUMN=-1")]

Selector = Annotated[
    str | None,
    _option(HOW, "hv (the default), hv-plain, nsga3, astar, astar-spread, nsga2, random, or module:Class.", "NAME"),
]
Alpha = Annotated[float | None, _option(HOW, "A*: positive clusters, negative spreads; 1 by default.", "X")]
Norm = Annotated[float | None, _option(HOW, "A*: the norm; the number of objectives by default.", "X", "--p")]
Diversity = Annotated[str | None, _option(HOW, "A*: which kept point the distance is taken to.", "farthest|nearest")]
Greedy = Annotated[bool | None, _option(HOW, "A*: update the distances after each pick.", None, "--greedy/--no-greedy")]
Seed = Annotated[int | None, _option(HOW, "0 by default.", "N")]

Data = Annotated[
    str | None,
    _option(DATA, "A folder of images, a CSV or list of labels, or cifar10, cifar100, fashion-mnist, digits.", "DIR"),
]
ImageNet = Annotated[
    bool | None,
    _option(
        DATA,
        "Whether the labels are ImageNet's classes. By default WordNet ids are, and numbers are checked.",
        None,
        "--imagenet/--no-imagenet",
    ),
]
Weights = Annotated[
    str | None,
    _option(
        DATA,
        "ofa: its supernet's file (downloaded by default), or `none` for random. timm:NAME: your own checkpoint.",
        "FILE",
    ),
]
Epochs = Annotated[
    int | None,
    _option(DATA, "Epochs of each training; 10 by default, or a few seconds' worth in pretrained spaces.", "N"),
]
Mirror = Annotated[
    bool | None,
    _option(DATA, "Whether training may mirror images. By default the images decide.", None, "--mirror/--no-mirror"),
]
MovedData = Annotated[str | None, _option(DATA, "Where the run's images are, if they were moved.", "DIR")]

Workers = Annotated[int | None, _option(WHERE, "Do expensive work on a local Ray with this many workers.", "N")]
RayAddress = Annotated[str | None, _option(WHERE, "Do expensive work on this Ray cluster.", "ADDRESS")]
Trust = Annotated[list[str] | None, _option(WHERE, "Code that the run names, and that may be imported.", "MODULE:NAME")]

Winner = Annotated[int | None, Option(help="A winner's number; 1 by default.", metavar="N")]
Arch = Annotated[str | None, Option(help="An architecture, or a file that holds one.", metavar="TEXT")]

_COMMA_LISTS = ("objectives", "resolution", "width", "maximize", "minimize", "selectors", "counts")


def given(arguments: dict[str, Any], *others: str) -> dict[str, Any]:
    """The flags among a command's arguments that were given, but for `others`. Repeated lists are joined."""
    flags = {name: value for name, value in arguments.items() if name not in others and value not in (None, [])}
    return {name: ",".join(value) if name in _COMMA_LISTS else value for name, value in flags.items()}
