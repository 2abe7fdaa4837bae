"""Sources of weights, by the name that a space gives as its `weight_source`."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from archfront.spaces.space import Space

if TYPE_CHECKING:
    from archfront.weights.source import WeightSource

SOURCES = {
    "random": "archfront.weights.random_source:RandomWeights",
    "supernet": "archfront.weights.supernet_source:SupernetWeights",
    "timm": "archfront.pruning.weight_source:TimmWeights",
    "timm-adapted": "archfront.pruning.timed.weight_source:AdaptedWeights",
    "timm-imagenet": "archfront.pruning.imagenet_weight_source:ImageNetWeights",
}


def source_of(space: Space) -> "type[WeightSource]":
    """Import and return the class that gives weights to the networks of `space`."""
    return resolve_name(SOURCES[space.weight_source])
