"""What each command prints. Its flags and its help are those of the public function of the same name."""

from collections.abc import Callable
from typing import Any

import archfront
from archfront.api.indicators import SelectOptions, read_and_select
from archfront.api.runs import ScoreOptions, score_file
from archfront.cli.printing import print_frame, print_rows, print_run, print_table
from archfront.common.messages import log

COMPARED = (
    "objectives",
    "selector",
    "hypervolume",
    "hypervolume_gap",
    "final_hypervolume",
    "seconds",
    "p_holm",
    "verdict",
)
VALIDATED = ["score", "spearman", "kendall", "kendall_low", "kendall_high", "top10_kendall", "equal_macs_kendall"]

Handler = Callable[..., None]
"""Takes the flags that were given, as keyword arguments."""


def _printing(show: Callable[[Any], None], name: str) -> Handler:
    """Return a handler that calls the public function `name`, and shows what it returns."""
    return lambda **flags: show(getattr(archfront, name)(**flags))


def _score(**flags: Any) -> None:
    from archfront.tables.architectures import read_architectures
    from archfront.tables.published import table_path

    options = ScoreOptions.parse(flags)
    print_table(score_file(read_architectures(table_path(options.archs)), options))


def _train(**flags: Any) -> None:
    if len(table := archfront.train(**flags)):
        print_frame(table)


def _export(**flags: Any) -> None:
    made = archfront.export(**flags)
    figures = {name: [figure["value"]] for name, figure in made.card["figures"].items()}
    print_table({"arch": [made.arch]} | figures | {"weights": [made.card["weights"]], "folder": [str(made.folder)]})


def _profile(**flags: Any) -> None:
    table = archfront.profile(**flags)
    if "timings" in flags or "kit" not in flags:
        print_frame(table)


def _verify(**flags: Any) -> None:
    result = archfront.verify(**flags)
    if "timings" in flags:
        print_run(result)


def _compare(**flags: Any) -> None:
    summary = archfront.compare(**flags).summary
    print_frame(summary[[name for name in summary if name in COMPARED]])


def _select(**flags: Any) -> None:
    # Not through a data frame, so that each kept cell stays as the file has it.
    points, kept = read_and_select(SelectOptions.parse(flags))
    print_rows([points.table.header, *map(points.cells, kept)])


def _validate(**flags: Any) -> None:
    found = archfront.validate(**flags)
    print_frame(found.correlations[VALIDATED])
    for line in found.verdict.splitlines():
        log.info("%s", line)


COMMANDS: dict[str, dict[str, Handler]] = {
    "Search": {name: _printing(print_run, name) for name in ("search", "resume", "report")} | {"score": _score},
    "Images": {name: _printing(print_frame, name) for name in ("data", "predict")},
    "Deploy": {
        "evaluate": _printing(print_frame, "evaluate"),
        "train": _train,
        "export": _export,
        "profile": _profile,
        "verify": _verify,
    },
    "Study": {
        "compare": _compare,
        "select": _select,
        "validate": _validate,
        "graph": _printing(lambda result: print_frame(result.properties), "graph"),
        "fit": _printing(print_frame, "fit"),
    },
    "Indicators": {name: _printing(print, name) for name in ("hypervolume", "igd_plus", "epsilon")}
    | {"attainment": _printing(print_frame, "attainment")},
}
"""The handler of each command, by its heading in `--help`."""
