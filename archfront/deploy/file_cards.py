"""What a card says of each of a network's files: its precision, its input, and the Python that uses it."""

import inspect
from pathlib import Path
from typing import Any

from archfront.common.sizes import sides
from archfront.datasets import pixels
from archfront.datasets.preprocessing import Preprocessing
from archfront.deploy.backends.backend import Backend, Files, size_of
from archfront.deploy.backends.runtime import Precision

CARD_VERSION = 1
UNTRAINED = "untrained"

_OPENING = """{decoder}

import json
image = decoded(Image.open("photo.jpg"), {levels!r}).convert({mode!r})
{fitting}
pixels = (np.atleast_3d(image).astype("float32") / 255 - np.float32({mean})) / np.float32({std})"""
_STRETCH = "image = image.resize(({width}, {height}), Image.{method})"
_CROP = """wanted, given = max(zip({resize}, image.size), key=lambda pair: pair[0] / pair[1])
image = image.resize([int(wanted * side / given) for side in image.size], Image.{method})
left, top = round((image.width - {width}) / 2), round((image.height - {height}) / 2)
image = image.crop((left, top, left + {width}, top + {height}))"""
_NO_IMAGE = 'import numpy as np\npixels = np.zeros(({1}, {2}, {0}), "float32")'
_CLOSING = 'print(json.load(open({card!r}))["{names}"][logits.argmax()])'


def file_facts(
    backend: Backend, files: Files, path: Path, precision: Precision, card: dict[str, Any], card_name: str
) -> dict[str, Any]:
    """`files` have been saved at `path`. `card` is the network's, which is to be saved as `card_name`."""
    shape, classes = card["input"]["shape"][1:], card["output"]["shape"][1]
    running = backend.usage(path.name, precision)
    if card["preprocessing"]:
        closing = _CLOSING.format(card=card_name, names="class_names" if "class_names" in card else "classes")
        lines = _opening(Preprocessing.model_validate(card["preprocessing"])), running, closing
    usage = "\n".join(lines if card["preprocessing"] else [_NO_IMAGE.format(*shape), running])
    facts = {"format": backend.format, "precision": precision, "bytes": size_of(files)}
    return facts | backend.interface(path, shape, classes) | {"usage": usage}


def with_files(card: dict[str, Any], by_file: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """The first file speaks for the card."""
    first = next(iter(by_file.values()), {})
    own = {name: first[name] for name in ("layout", "input", "output", "precision", "usage") if name in first}
    return card | own | {"by_file": by_file}


def _opening(steps: Preprocessing) -> str:
    channels, height, width = steps.shape
    fitting = (_STRETCH if steps.fit == "stretch" else _CROP).format(
        width=width, height=height, method=steps.interpolation.upper(), resize=sides(steps.resize)[::-1]
    )
    mode = "L" if channels == 1 else "RGB"
    # The very code that `predict` decodes with, after its module's docstring.
    decoder = inspect.getsource(pixels).partition("\n\n")[2]
    return _OPENING.format(
        decoder=decoder, levels=steps.levels, mode=mode, fitting=fitting, mean=list(steps.mean), std=list(steps.std)
    )
