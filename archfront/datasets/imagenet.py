"""Folders named by WordNet id keep ImageNet's class indexes."""

import re
from collections.abc import Set

from archfront.common.deferred import deferred

timm_data = deferred("timm.data")


def imagenet_classes() -> list[str]:
    """WordNet ids in the order of ImageNet's class indexes."""
    return list(timm_data.ImageNetInfo().label_names())


def are_imagenet_classes(names: Set[str]) -> bool:
    return all(re.fullmatch(r"n\d{8}", name) for name in names) and names <= set(imagenet_classes())
