"""Classify images with a network's file and its card. Only torch's own format needs torch."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, PositiveFloat, ValidationError

from archfront.common.errors import InputError, check_version
from archfront.common.files import read_text
from archfront.common.folders import user_path
from archfront.common.messages import log, progress
from archfront.datasets.decoding import BrokenImageError, open_image
from archfront.datasets.imagenet import readable_names
from archfront.datasets.listings.tree import read_tree
from archfront.datasets.notes import Note, log_notes, skipped
from archfront.datasets.pixels import Levels, upright_rgb
from archfront.datasets.preprocessing import Preprocessing, fitted, normalised
from archfront.deploy.backends.backend import Backend
from archfront.deploy.backends.catalogue import every_backend
from archfront.deploy.cards import CARD_VERSION, UNTRAINED
from archfront.migrations.images import SplitRule

ImageSource = str | Path | Image.Image | NDArray[np.uint8]


class _Split(BaseModel):
    """How the training images were split, as a card records it."""

    seed: int = 0
    rule: SplitRule = "by-name"
    seen: str | None = None
    group: str | None = None


class _Card(BaseModel):
    """The part of a card that classifying needs."""

    version: int
    arch: str | None = None
    weights: str | None = None
    preprocessing: Preprocessing | None
    classes: list[str] | None
    class_names: list[str] | None = None
    logit_offsets: list[float] | None = None
    temperature: PositiveFloat = 1
    known_threshold: float | None = None
    split: _Split = _Split()
    by_file: dict[str, Any] = {}


class Classifier:
    """A network file, loaded in its runtime, with the preprocessing and the classes of its card."""

    def __init__(self, model: Path) -> None:
        file = _network_file(model)
        card_file = _card_file(file)
        self.card = card = _read_card(card_file)
        if card.weights == UNTRAINED or not card.preprocessing or not card.classes:
            raise InputError(f"{file} is untrained, so it cannot classify; train it first")
        self.preprocessing, self.classes = card.preprocessing, card.classes
        self.names = card.class_names or readable_names(card.classes)
        backend = _backend_of(file, card)
        if not backend.can_run:
            raise InputError(f"{file} cannot be run on this machine; export another format to use it here")
        backend.require()
        try:
            self.forward, shape, arch = backend.open(file)
            fits = shape == self.preprocessing.shape
            outputs = self.forward(np.zeros((1, *shape), dtype=np.float32)).shape[1:] if fits else ()
        except Exception as error:  # The runtimes' errors share no narrower base.
            kind = "an ONNX" if backend.format == "onnx" else f"a {backend.format}"
            raise InputError(f"{file} is not {kind} network that can be run: {error}") from error
        if outputs != (len(self.classes),) or len(self.names) != len(self.classes) or arch not in (None, card.arch):
            raise InputError(f"{card_file} is the card of another network than {file}")

    def classify(self, image: Image.Image) -> tuple[int, NDArray[np.float64], bool]:
        """Return the index of an RGB image's predicted class, each class's probability, and whether it is known."""
        pixels = normalised(fitted(image, self.preprocessing), self.preprocessing)
        logits = self.forward(pixels[None])[0].astype(np.float64)
        calibrated = logits / self.card.temperature - (self.card.logit_offsets or 0)
        odds = np.exp(calibrated - calibrated.max())
        threshold = self.card.known_threshold
        return int(logits.argmax()), odds / odds.sum(), threshold is None or bool(logits.max() >= threshold)


def predict_table(
    model: Path, images: ImageSource | Iterable[ImageSource], *, all_classes: bool = False
) -> dict[str, list[Any]]:
    """Classify images, one at a time, and return the columns of `predict`.

    A broken file is an error if it was named, and a warning if it was found in a folder.
    """
    classifier = Classifier(Path(model))
    notes: list[Note] = []
    rows = [
        (name, *classifier.classify(image))
        for name, image in _named_images(images, classifier.preprocessing.levels, notes)
    ]
    log_notes(notes)
    if not rows:
        raise InputError("there are no readable images to classify")
    files, labels, probabilities, known = map(list, zip(*rows, strict=True))
    table = {"file": files, "class": [classifier.names[label] for label in labels]}
    table["probability"] = [float(each[label]) for label, each in zip(labels, probabilities, strict=True)]
    if classifier.names != classifier.classes:
        table["wordnet_id"] = [classifier.classes[label] for label in labels]
    table["known"] = known
    if classifier.card.known_threshold is None:
        log.warning("the card has no threshold for strangers, so every image is known; training again gives it one")
    if all_classes:
        table |= dict(
            zip((f"probability:{name}" for name in classifier.names), np.transpose(probabilities).tolist(), strict=True)
        )
    return table


def _named_images(
    images: ImageSource | Iterable[ImageSource], levels: Levels, notes: list[Note]
) -> Iterator[tuple[str, Image.Image]]:
    is_one_array = isinstance(images, np.ndarray) and images.ndim in (2, 3)
    is_single = is_one_array or isinstance(images, str | Path | Image.Image)
    sources: Any = [images] if is_single else images
    for number, source in enumerate(sources):
        if not isinstance(source, str | Path):
            yield f"image {number}", _in_memory(source, number, levels)
        elif (path := user_path(source)).is_dir():
            yield from _folder_images(path, levels, notes)
        elif path.exists():
            yield str(source), open_image(path, levels)
        else:
            raise InputError(f"there is no image or folder {source}")


def _folder_images(folder: Path, levels: Levels, notes: list[Note]) -> Iterator[tuple[str, Image.Image]]:
    tree = read_tree(folder)
    files = tree.all_images()
    if not files:
        raise InputError(f"{folder} holds no images")
    notes += [*tree.all_unreadable(), *tree.all_others()]
    with progress("Classifying", len(files)) as advance:
        for file in files:
            try:
                yield file, open_image(file, levels)
            except BrokenImageError as error:
                notes.append(skipped(file, error.reason))
            advance(1)


def _in_memory(source: object, number: int, levels: Levels) -> Image.Image:
    if isinstance(source, Image.Image):
        return upright_rgb(source, levels)
    pixels = np.asarray(source)
    if pixels.dtype != np.uint8 or pixels.ndim < 2 or pixels.shape[2:] not in ((), (1,), (3,), (4,)) or not pixels.size:
        raise InputError(
            f"image {number} is {pixels.dtype} of shape {pixels.shape}; give a path, a PIL image, "
            "or uint8 of height × width, with 1, 3 or 4 channels last"
        )
    return upright_rgb(Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))


def is_network_file(path: Path) -> bool:
    """Return whether a path has a backend's suffix, or is an export folder."""
    return path.suffix in _by_suffix() or (len(str(path)) < 250 and (path / "card.json").is_file())


def _by_suffix() -> dict[str, Backend]:
    return {backend.suffixes[0]: backend for backend in reversed(every_backend().values())}


def _backend_of(file: Path, card: _Card | None) -> Backend:
    """Return the backend of the format that the card gives for a file, or else the first that has its suffix."""
    stated = card.by_file.get(file.name, {}).get("format") if card else None
    by_format = {backend.format: backend for backend in every_backend().values()}
    return by_format.get(stated or "") or _by_suffix().get(file.suffix) or by_format["onnx"]


def _network_file(model: Path) -> Path:
    """Return the file that `model` means: itself, or the folder's main network that can be run here."""
    if model.is_file() or (model.is_dir() and model.suffix in _by_suffix()):
        return model
    if not model.is_dir():
        raise InputError(f"there is no network file {model}")
    card = _read_card(model / "card.json") if (model / "card.json").is_file() else None
    names = [*(card.by_file if card else ()), "model.onnx"]
    for name in sorted(names, key=lambda name: not _backend_of(model / name, card).can_run):
        if (model / Path(name).name).exists():
            return model / Path(name).name
    files = sorted(file for file in model.iterdir() if file.suffix in _by_suffix())
    if len(files) != 1:
        found = files or sorted(model.glob("winners/*.onnx"))
        example = f", such as {found[0]}" if found else ""
        raise InputError(f"{model} holds {len(files)} ONNX files or other networks; name the one to use{example}")
    return files[0]


def _card_file(network: Path) -> Path:
    candidates = network.with_suffix(".json"), network.with_name("card.json")
    found = [candidate for candidate in candidates if candidate.is_file()]
    if not found:
        raise InputError(f"{network} has no card: copy {candidates[0].name} or card.json to its folder")
    return found[0]


def _read_card(file: Path) -> _Card:
    try:
        content = json.loads(read_text(file))
        check_version(str(file), content.get("version") if isinstance(content, dict) else None, CARD_VERSION)
        return _Card.model_validate(content)
    except (json.JSONDecodeError, ValidationError) as error:
        raise InputError(f"{file} is not a network's card: {error}") from error
