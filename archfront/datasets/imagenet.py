"""ImageNet's 1,000 classes: their order, their WordNet ids and their names."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache

CLASS_COUNT = 1000
WORDNET_ID = re.compile(r"(?<![A-Za-z0-9])n\d{8}(?!\d)")


def imagenet_classes() -> list[str]:
    """Return the WordNet ids in the order of ImageNet's class indexes."""
    return list(_names())


def are_imagenet_ids(names: Iterable[str]) -> bool:
    """Tell whether every name is the WordNet id of one of ImageNet's classes."""
    return all(map(_is_imagenet_id, names))


def is_imagenet_classifier(classes: Sequence[str]) -> bool:
    """Tell whether a network's outputs are ImageNet's classes, in their usual order."""
    return len(classes) == CLASS_COUNT and are_imagenet_ids(classes) and list(classes) == imagenet_classes()


def readable_names(classes: Iterable[str]) -> list[str]:
    """Replace each of ImageNet's WordNet ids with its name, such as `goldfish`. Other names stay."""
    return [_names()[name] if _is_imagenet_id(name) else name for name in classes]


def _is_imagenet_id(name: str) -> bool:
    # The pattern comes first, so that other data sets never wait for timm to load.
    return bool(WORDNET_ID.fullmatch(name)) and name in _names()


@cache
def _names() -> dict[str, str]:
    from timm.data import ImageNetInfo

    info = ImageNetInfo()
    names = {each: info.label_name_to_description(each).partition(",")[0] for each in info.label_names()}
    # `crane` is both a bird and a machine.
    uses = Counter(names.values())
    return {each: name if uses[name] == 1 else f"{name} ({each})" for each, name in names.items()}
