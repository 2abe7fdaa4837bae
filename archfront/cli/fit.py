from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from archfront.cli.printing import print_table
from archfront.common.errors import InputError
from archfront.common.files import write_document
from archfront.common.messages import log


def fit(
    files: Annotated[list[str], Argument(help="Tables of OFA subnets with their measured top-1, in percent.")],
    out: Annotated[
        Path | None, Option(help="The predictor to write, for --predictor; predictor.json by default.", metavar="FILE")
    ] = None,
    column: Annotated[
        str | None, Option(help="The accuracy column, if its name does not tell.", metavar="NAME")
    ] = None,
    credit: Annotated[str | None, Option(help="Who measured the networks. Reports show it.", metavar="TEXT")] = None,
) -> None:
    """Fit top1_pred to measured subnets, and show its error on architectures left out of the fit."""
    from archfront.common.folders import chosen_file
    from archfront.objectives.predictor_fit import fit_predictor
    from archfront.spaces.ofa import Ofa
    from archfront.tables.architectures import read_architectures
    from archfront.tables.published import table_path

    out = chosen_file(out, "predictor.json", map(Path, files))
    tables = [read_architectures(table_path(file)) for file in files]
    genes = np.concatenate([table.genes(Ofa(small_images=True)) for table in tables])
    columns = [(each.table, each.accuracy_column(column)) for each in tables]
    for title in dict.fromkeys(table.header[index] for table, index in columns):
        if "err" in title.lower():
            raise InputError(f"the column {title!r} is an error; give the accuracy, which is 100 minus it")
        log.info("Accuracy is the column %r.", title)
    top1 = np.concatenate([table.numbers(index) for table, index in columns])
    predictor = fit_predictor(genes, top1, credit or ", ".join(Path(file).name for file in files))
    write_document(out, predictor)
    checks = [check.model_dump() for check in predictor.checks]
    print_table({name: [check[name] for check in checks] for name in checks[0]})
    log.info("Wrote %s, an estimate for %s.", out, predictor.domain)
