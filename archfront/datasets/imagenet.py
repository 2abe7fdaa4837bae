"""Folders named by WordNet id keep ImageNet's class indexes."""

import re
from collections.abc import Set
from importlib import import_module


def imagenet_classes() -> list[str]:
    """WordNet ids in the order of ImageNet's class indexes."""
    return list(import_module("timm.data").ImageNetInfo().label_names())


def are_imagenet_classes(names: Set[str]) -> bool:
    return all(re.fullmatch(r"n\d{8}", name) for name in names) and names <= set(imagenet_classes())
