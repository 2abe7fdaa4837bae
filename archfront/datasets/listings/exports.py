"""Read the JSON and XML exports of Label Studio and CVAT as tables of labels."""

import json
import re
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from archfront.common.errors import InputError
from archfront.common.files import read_text
from archfront.datasets.listings.label_lists import MOST_LISTS
from archfront.datasets.listings.listing import split_named
from archfront.datasets.listings.tree import Folder
from archfront.tables.reader import Table

EXPORT_SUFFIXES = (".json", ".xml")
BYTES_SNIFFED = 65536
_SIGNS = re.compile(rb'<annotations>\s*<version>|"annotation_id"\s*:|"from_name"\s*:|"categories"\s*:\s*\{\s*"label"')
"""What only these have near their start: CVAT's XML, Label Studio's JSON-MIN and JSON, and Datumaro's JSON."""

_Record = dict[str, str]


def find_exports(folder: Folder) -> list[Path]:
    """Return the exports that lie directly in a folder. Where there are many such files, each is of one image."""
    paths = folder.files_ending(EXPORT_SUFFIXES)
    return list(filter(_is_export, paths)) if len(paths) <= MOST_LISTS else []


def read_export(path: Path) -> Table:
    """Read an export as a table with a row for each image. Only labels of whole images count, and no boxes."""
    try:
        if path.suffix.lower() == ".xml":
            records = _cvat_records(ElementTree.parse(path).getroot())
        elif isinstance(content := json.loads(read_text(path)), dict):
            records = _datumaro_records(content, path.stem)
        else:
            records = [record for task in content for record in _label_studio_records(task)]
    except (ElementTree.ParseError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} cannot be read as an export of Label Studio or CVAT: {error}") from error
    header = list(dict.fromkeys(title for record in records for title, cell in record.items() if cell))
    if not header:
        raise InputError(f"{path} lists no images")
    rows = [[record.get(title, "") for title in header] for record in records]
    return Table(path, header, rows, list(range(1, len(rows) + 1)), None)


def _is_export(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            return bool(_SIGNS.search(stream.read(BYTES_SNIFFED)))
    except OSError:
        return False


def _cvat_records(root: ElementTree.Element) -> list[_Record]:
    return [
        _record(image.attrib["name"], [tag.attrib["label"] for tag in image.iter("tag")], image.get("subset", ""))
        for image in root.iter("image")
    ]


def _datumaro_records(content: dict[str, Any], subset: str) -> list[_Record]:
    names = [label["name"] for label in content["categories"]["label"]["labels"]]
    return [
        _record(
            item.get("image", {}).get("path") or item["id"],
            [names[each["label_id"]] for each in item["annotations"] if each["type"] == "label"],
            subset,
        )
        for item in content["items"]
    ]


def _record(file: str, labels: list[str], subset: str) -> _Record:
    return {"file": file, "label": _listed(labels), "split": split_named(subset) or "train"}


def _label_studio_records(task: dict[str, Any]) -> list[_Record]:
    """Return a row for each annotation of a task, with a column for each question, as the CSV export has."""
    if "data" not in task:
        return [{title: _cell(value) for title, value in task.items()}]
    files = {title: value for title, value in task["data"].items() if isinstance(value, str) and "." in value}
    return [
        files
        | {
            each["from_name"]: _listed(each["value"].get("choices", []))
            for each in annotation["result"]
            if "value" in each
        }
        for annotation in task["annotations"]
        if not annotation.get("was_cancelled")
    ]


def _listed(labels: list[str]) -> str:
    return _cell(sorted(set(labels))) if len(set(labels)) > 1 else "".join(labels[:1])


def _cell(value: object) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
