"""Bring the documents in a run's store from any earlier format version to the current one."""

import json
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomli_w

from archfront.datasets.history import NO_HISTORY
from archfront.datasets.reading import Reading
from archfront.migrations.images import CURRENT_SPLIT_RULE, VERSION_3_SPLIT_RULE


@dataclass
class _Run:
    """The parsed documents of a run. The plan is empty if the run was stopped before it had one."""

    folder: Path
    settings: dict[str, Any]
    plan: dict[str, Any]
    results: dict[str, Any]


def _to_version_4(run: _Run) -> None:
    """Migrate versions 1 to 3. They renumbered a store without rewriting it, so any of them may lack any field."""
    if not run.plan:
        return
    run.settings.setdefault("runtime", "onnxruntime")
    is_pruning = run.plan.pop("is_of_cuts", False)
    run.plan |= {"strategy": "pruning" if is_pruning else "plain", "has_baselines": is_pruning}
    run.plan = {"split_rule": "shuffled", "images": ""} | run.plan
    for column in run.plan["columns"] if is_pruning else ():
        # Its accuracies are smoothed estimates.
        column["kind"] = "predicted" if column["kind"] == "measured" else column["kind"]

    trained = run.results.get("trained", {})
    if not (run.settings.get("data") or trained or any(run.folder.glob("checkpoints/*"))):
        # It has used no images, so it has no split to keep.
        run.plan["split_rule"], run.results["history"] = CURRENT_SPLIT_RULE, NO_HISTORY
    else:
        run.settings["group"] = "none"
        if run.plan["split_rule"] == "by-content":
            run.plan["split_rule"] = VERSION_3_SPLIT_RULE
    for network in trained.values():
        network.setdefault("epochs", _epochs_in(network["origin"]))
        network["objects"] = network["images"]
        network["reading"] = Reading(group="none", is_literal=True)

    run.results["unpruned"] = run.results.pop("uncut", [])
    run.results["unpruned_test"] = run.results.pop("uncut_test", "")
    for model in run.results["unpruned"]:
        model["objects"] = len(model["predicted"])
        kind = "tuned" if model.pop("tuned") else "frozen"
        model["kind"] = "stock" if run.settings.get("imagenet") else kind


def _epochs_in(origin: str) -> int:
    """Count the epochs in the sentence that was their only record. It gave no number for a pruning search's own."""
    return sum(map(int, re.findall(r"\bfor (\d+) epochs? on ", origin))) + ("fine-tuned on " in origin)


_MIGRATIONS: dict[int, Callable[[_Run], None]] = {4: _to_version_4}
"""By the version that each leads to."""
VERSION = max(_MIGRATIONS)


def migrate_run(documents: Mapping[str, str], version: int, folder: Path) -> dict[str, str]:
    """Return the documents of a store of format `version` in the current format."""
    plan, results = (json.loads(documents.get(name, "{}")) for name in ("plan", "results"))
    run = _Run(folder, tomllib.loads(documents["settings"]), plan, results)
    for target, migrate in _MIGRATIONS.items():
        if target > version:
            migrate(run)
    migrated = {"settings": tomli_w.dumps(run.settings), "results": json.dumps(run.results)}
    return {**documents, **migrated, **({"plan": json.dumps(run.plan)} if run.plan else {})}
