"""Read the comparisons of versions 1 and 2, which kept a JSON file for each run, named by a digest of Python reprs.

A digest cannot be turned back into what it names, so each run is looked for when a command asks for it.
"""

import json
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict

from archfront.common.errors import InputError
from archfront.common.files import digest, read_document

OPTIONS_FILE = "comparison.json"


class _Options(BaseModel):
    version: int = 1
    settings: str


class _Result(BaseModel):
    model_config = ConfigDict(extra="allow")

    version: int = 2


def old_shared_options(folder: Path) -> str | None:
    """Return, as JSON, the options that the runs of an old comparison share; None if the folder holds none."""
    if not (folder / OPTIONS_FILE).exists():
        return None
    try:
        options = tomllib.loads(read_document(folder / OPTIONS_FILE, _Options, "comparison").settings)
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{folder / OPTIONS_FILE} is damaged: {error}") from error
    return json.dumps(options | ({"runtime": "onnxruntime"} if "space" in options else {}))


def old_results(
    folder: Path, wanted: Mapping[str, Mapping[str, Any]], tables: list[Any] | None
) -> dict[str, dict[str, Any]]:
    """Return the fields of each wanted run's result that an old comparison in `folder` has, by the run's key.

    `wanted` gives all that decides each run. `tables` has the rows of the problem's tables; None in a test problem.
    """
    if not (folder / OPTIONS_FILE).exists():
        return {}
    tables_digest = "" if tables is None else digest(repr(tables))
    results = {}
    for key, run in wanted.items():
        name = _file_name(run, tables_digest)
        if (path := folder / "runs" / f"{name}.json").exists():
            result = read_document(path, _Result, "stored run (delete it to run it again)").model_dump()
            has_trials = result.pop("version") > 1
            results[key] = result | {"trials_file": f"trials/{name}.npz" if has_trials else None}
    # Version 1's `gain` was another pre-selection than today's, so a selector's runs are all of one or of the other.
    of_version_1 = {key for key, result in results.items() if not result["trials_file"]}
    renewed = {run["selector"] for key, run in wanted.items() if run["screen"] == "gain" and key not in of_version_1}
    return {
        key: result
        for key, result in results.items()
        if not (key in of_version_1 and wanted[key]["screen"] == "gain" and wanted[key]["selector"] in renewed)
    }


def _file_name(run: Mapping[str, Any], tables_digest: str) -> str:
    selector = repr({name: run[name] for name in ("selector", "alpha", "p", "diversity", "greedy")})
    if run["code"] or run["screen"] != ("gain" if run["selector"] == "hv" else "none"):
        selector = f"({selector}, '{run['screen']}', '{run['code']}')"
    inputs = run["scale"] and f"({run['scale']}, '{tables_digest}')"
    return digest(f"({run['objectives']}, {selector}, {run['seed']}, {inputs})")
