"""The entries of a model card that describe a network's files: precision, input, output, and example code."""

import inspect
from pathlib import Path
from typing import Any

from archfront.common.precision import Precision
from archfront.common.sizes import sides
from archfront.datasets import pixels
from archfront.datasets.preprocessing import Preprocessing
from archfront.deploy.backends.backend import Backend, Files, size_of
from archfront.deploy.spec import Labels

CARD_VERSION = 1
UNTRAINED = "untrained"
PHOTO = '"photo.jpg"'
"""The file that example code classifies, as the code spells it."""

_PREPROCESS = """{decoder}

import json
image = decoded(Image.open({photo}), {levels!r}).convert({mode!r})
{resizing}
pixels = (np.atleast_3d(image).astype("float32") / 255 - np.float32({mean})) / np.float32({std})"""
_STRETCH = "image = image.resize(({width}, {height}), Image.{method})"
_CROP = """wanted, given = max(zip({resize}, image.size), key=lambda pair: pair[0] / pair[1])
image = image.resize([int(wanted * side / given) for side in image.size], Image.{method})
left, top = round((image.width - {width}) / 2), round((image.height - {height}) / 2)
image = image.crop((left, top, left + {width}, top + {height}))"""
_NO_IMAGE = """import numpy as np
from PIL import Image
image, pixels = Image.new("RGB", ({2}, {1})), np.zeros(({1}, {2}, {0}), "float32")"""
_PRINT_CLASS = 'print(json.load(open({card!r}))["{names}"][logits.argmax()])'
_KNOWN = 'known = logits.max() >= json.load(open({card!r}))["known_threshold"]'


def file_facts(
    backend: Backend, files: Files, path: Path, precision: Precision, card: dict[str, Any], card_name: str
) -> dict[str, Any]:
    """Return the card's entry for files that were saved at `path`. The example code reads `card` from `card_name`."""
    shape, classes = card["input"]["shape"][1:], card["output"]["shape"][1]
    lines = [_NO_IMAGE.format(*shape), backend.usage(path.name, precision)]
    if card["preprocessing"]:
        lines[0] = _preprocessing_code(Preprocessing.model_validate(card["preprocessing"]))
        lines += [_KNOWN.format(card=card_name)] if backend.gives_logits and card["known_threshold"] is not None else []
        lines.append(_PRINT_CLASS.format(card=card_name, names="class_names" if "class_names" in card else "classes"))
    facts = {"format": backend.format, "precision": precision, "bytes": size_of(files)}
    return facts | backend.interface(path, shape, classes) | {"usage": "\n".join(lines)}


def with_files(card: dict[str, Any], by_file: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Return a card with the entries of its files. The first file's also become the card's top-level ones."""
    first = next(iter(by_file.values()), {})
    shared = {name: first[name] for name in ("layout", "input", "output", "precision", "usage") if name in first}
    return card | shared | {"by_file": by_file}


def label_names(card: dict[str, Any]) -> list[str]:
    """Return a name of one line for each output. Those of an untrained network are numbers."""
    names = card.get("class_names") or card["classes"] or map(str, range(card["output"]["shape"][1]))
    return [" ".join(name.splitlines()) for name in names]


def labels_in(card: dict[str, Any]) -> Labels | None:
    """Return what a file for an app holds of a card; None if the network is untrained."""
    steps = card["preprocessing"]
    return steps and Labels(label_names(card), steps["mean"], steps["std"], card["temperature"])


def _preprocessing_code(preprocessing: Preprocessing) -> str:
    channels, height, width = preprocessing.shape
    resizing = (_STRETCH if preprocessing.fit == "stretch" else _CROP).format(
        width=width, height=height, method=preprocessing.interpolation.upper(), resize=sides(preprocessing.resize)[::-1]
    )
    mode = "L" if channels == 1 else "RGB"
    # The same code that `predict` decodes with, after its module's docstring.
    decoder = inspect.getsource(pixels).partition("\n\n")[2]
    return _PREPROCESS.format(
        decoder=decoder,
        photo=PHOTO,
        levels=preprocessing.levels,
        mode=mode,
        resizing=resizing,
        mean=list(preprocessing.mean),
        std=list(preprocessing.std),
    )
