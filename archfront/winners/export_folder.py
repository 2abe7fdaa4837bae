"""An export's folder. It holds one network's weights, in any number of formats, and one card that lists them."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from archfront.common.errors import InputError
from archfront.common.files import digest, read_text
from archfront.common.folders import refuse_overwriting
from archfront.deploy.backends.backend import Backend
from archfront.deploy.backends.runtime import Precision
from archfront.reports.cards import weights_origin
from archfront.store.run import StoredRun
from archfront.training.weight_files import read_stored_tensors

CARD = "card.json"


class OtherWeights(InputError):
    """The folder holds an export of other weights."""


def weights_digest(run: StoredRun, arch: str) -> str:
    """Return a short hash of a network's weights. Random ones follow from the run's seed."""
    if arch not in run.results.trained:
        return digest(json.dumps([arch, run.settings.seed, run.plan.classes]))
    tensors = read_stored_tensors(run.weights_file(arch))
    return hashlib.sha256(b"".join(tensors[name].tobytes() for name in sorted(tensors))).hexdigest()[:16]


def default_folder(run: StoredRun, arch: str) -> Path:
    """Return a folder under the run's, which is a new one once the network has other weights."""
    first = run.folder / "exports" / f"network-{digest(arch)[:8]}"
    try:
        return ExportFolder(first, run, arch).path
    except OtherWeights:
        return first.with_name(f"{first.name}-{weights_digest(run, arch)[:8]}")


class ExportFolder:
    """What earlier exports of the same weights have left in a folder."""

    def __init__(self, path: Path, run: StoredRun, arch: str) -> None:
        self.path, self.weights = path, weights_digest(run, arch)
        refuse_overwriting(path, ())
        card = self._read_card()
        if card and card.get("arch") != arch:
            raise InputError(f"{path} holds the export of another network; choose another --out")
        # A card of an earlier release tells its weights only by their origin.
        known = ("weights_digest", self.weights) if "weights_digest" in card else ("weights", weights_origin(run, arch))
        if card and card.get(known[0]) != known[1]:
            raise OtherWeights(f"{path} holds this network with other weights; choose another --out")
        self.files: list[str] = [name for name in card.get("files", ()) if (path / name).exists()]
        self.by_file: dict[str, dict[str, Any]] = {
            name: facts | ({"data": Path(facts["data"]).name} if "data" in facts else {})
            for name, facts in card.get("by_file", {}).items()
            if name in self.files
        }
        self.differences: dict[str, Any] = card.get("difference_from_torch", {})

    def stem(self, backend: Backend, precision: Precision, wanted: str) -> str:
        """Return the stem that this format and precision has here, or else one that no other precision has."""
        suffix = backend.suffixes[0]
        for name, facts in self.by_file.items():
            if (facts.get("format"), facts.get("precision")) == (backend.format, precision):
                return Path(name).name.removesuffix(suffix)
        return f"{backend.stem}.{precision}" if wanted + suffix in self.by_file else wanted

    def outdated_by(self, names: Iterable[str]) -> list[str]:
        """Return the files inside packages that these replace. A file that the card does not list is never replaced."""
        names = list(names)
        refuse_overwriting(self.path, [name for name in names if name not in self.files])
        packages = (self.path / name for name in names if not (self.path / name).is_symlink())
        return [
            file.relative_to(self.path).as_posix() for each in packages for file in each.glob("**/*") if file.is_file()
        ]

    def _read_card(self) -> dict[str, Any]:
        if not (file := self.path / CARD).exists():
            return {}
        try:
            return dict(json.loads(read_text(file))) or {"arch": None}
        except (ValueError, TypeError) as error:
            raise InputError(
                f"{file} is not a network's card, and would be overwritten; choose another --out"
            ) from error
