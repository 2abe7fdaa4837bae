"""An export folder: one network's weights in any number of formats, and one card that lists them."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from archfront.common.errors import InputError
from archfront.common.files import digest, read_text, write_file
from archfront.common.folders import refuse_overwriting
from archfront.common.messages import log
from archfront.common.staging import together
from archfront.deploy.backends.backend import Files
from archfront.deploy.cards import file_facts, label_names, with_files
from archfront.deploy.export.companions import companions
from archfront.deploy.export.exporter import RuntimeFiles
from archfront.deploy.export.weight_formats import Exportable, weight_formats

CARD = "card.json"


class OtherWeightsError(InputError):
    """The folder holds an export of other weights."""


class ExportFolder:
    """A folder to add files to. Opening one raises InputError if it holds another network or other weights."""

    def __init__(self, path: Path, arch: str, weights_digest: str, weights_origin: str) -> None:
        self.path, self._digest = path, weights_digest
        refuse_overwriting(path, ())
        card = self._read_card()
        if card and card.get("arch") != arch:
            raise InputError(f"{path} holds the export of another network; choose another --out")
        # A card of an earlier release tells its weights only by their origin.
        key, expected = ("weights_digest", weights_digest) if "weights_digest" in card else ("weights", weights_origin)
        if card and card.get(key) != expected:
            raise OtherWeightsError(f"{path} holds this network with other weights; choose another --out")
        self._files: list[str] = [name for name in card.get("files", ()) if (path / name).exists()]
        self._by_file: dict[str, dict[str, Any]] = {
            name: facts | ({"data": Path(facts["data"]).name} if "data" in facts else {})
            for name, facts in card.get("by_file", {}).items()
            if name in self._files
        }
        self._differences: dict[str, Any] = card.get("difference_from_torch", {})
        self._text_digests: dict[str, str] = card.get("text_digests", {})

    def free_stem(self, output: RuntimeFiles) -> str:
        """Return the stem that this format and precision already has here, or else one that no other precision has."""
        backend, suffix = output.backend, output.backend.suffixes[0]
        for name, facts in self._by_file.items():
            if (facts.get("format"), facts.get("precision")) == (backend.format, output.precision):
                return Path(name).name.removesuffix(suffix)
        return f"{backend.stem}.{output.precision}" if output.name in self._by_file else output.stem

    def write(
        self, outputs: Sequence[RuntimeFiles], formats: Sequence[str], network: Exportable, card: dict[str, Any]
    ) -> dict[str, Any]:
        """Write the backends' files, the weight `formats` and the completed card, all or none. Return that card."""
        differences = self._differences | {
            output.backend.format: output.facts.get("difference") for output in outputs if output.precision != "int8"
        }
        weight_files = Files()
        for name in formats:
            files, differences[name] = weight_formats(network.space)[name](network)
            weight_files |= files
        names = [*(output.stem + suffix for output in outputs for suffix in output.backend.suffixes), *weight_files]
        with together(self.path, outdated=self._outdated_by(names)) as staged:
            by_file, texts = {}, dict[str, str]()
            for output in outputs:
                path = output.backend.save(output.files, staged / output.stem)
                facts = file_facts(output.backend, output.files, path, output.precision, card, CARD)
                by_file[output.name] = facts | output.facts
                sources = output.backend.sources(output.files, card | facts, label_names(card))
                texts |= {f"{output.stem}/{name}": text for name, text in sources.items()}
            card = with_files(card | {"weights_digest": self._digest, "difference_from_torch": differences}, by_file)
            card["by_file"] = by_file | {name: facts for name, facts in self._by_file.items() if name not in by_file}
            texts = {name: text for name, text in (texts | companions(card)).items() if self._may_write(name)}
            card["text_digests"] = self._text_digests | {name: digest(text) for name, text in texts.items()}
            for name, content in (weight_files | {name: text.encode() for name, text in texts.items()}).items():
                write_file(staged / name, content)
            card["files"] = list(dict.fromkeys([*names, *self._files, *texts]))
            write_file(staged / CARD, json.dumps(card, indent=1) + "\n")
        return card

    def _may_write(self, name: str) -> bool:
        """Tell whether a text file is missing or as an export wrote it, and warn if it is the user's work."""
        file = self.path / name
        if not file.exists():
            return True
        if file.is_file() and digest(file.read_bytes().decode(errors="replace")) == self._text_digests.get(name):
            return True
        log.warning("%s is yours or was edited, so it stays, and the export's own is left out", file)
        return False

    def _outdated_by(self, names: list[str]) -> list[str]:
        """Return the files inside the packages that `names` replace. Refuse to replace files that the card omits."""
        refuse_overwriting(self.path, [name for name in names if name not in self._files])
        packages = (self.path / name for name in names if not (self.path / name).is_symlink())
        return [
            file.relative_to(self.path).as_posix()
            for package in packages
            for file in package.glob("**/*")
            if file.is_file()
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
