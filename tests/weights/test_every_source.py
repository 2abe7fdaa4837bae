"""The contract that every source of weights keeps."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support import write_images

from archfront import InputError
from archfront.datasets.imagenet import imagenet_classes
from archfront.datasets.images import Images
from archfront.datasets.sources import load_data
from archfront.pruning.imagenet_space import PretrainedImageNet
from archfront.pruning.space import Pretrained
from archfront.pruning.timed.space import Adapted
from archfront.spaces.nb201 import Nb201
from archfront.spaces.ofa import Ofa
from archfront.weights.catalogue import SOURCES, source_of

EXAMPLES = {
    "random": (Nb201(classes=3, resolution=8, cells=1), None),
    "timm": (Pretrained(3, ("test_efficientnet",), (64,)), "checkpoint"),
    "timm-adapted": (Adapted(3, ("test_efficientnet",), (64,)), "checkpoint"),
    "timm-imagenet": (PretrainedImageNet(models=("test_efficientnet",), resolutions=(64,)), "checkpoint"),
    "supernet": (Ofa(3, (32,), small_images=True), "none"),
}


@pytest.fixture(scope="module", params=SOURCES)
def source(request, tmp_path_factory, tiny_imagenet_checkpoint):
    space, weights = EXAMPLES[request.param]
    weights = str(tiny_imagenet_checkpoint) if weights == "checkpoint" else weights
    classes = imagenet_classes()[:3] if space.classes == 1000 else "abc"
    data = load_data(str(write_images(tmp_path_factory.mktemp("few") / "images", classes, 10)))
    return source_of(space)(space, data, weights)


def epochs_for(source):
    return None if source.needs_no_training else 1


def smallest(source):
    return source.space.extremes()[:1]


def test_a_network_is_the_spaces_own_and_is_the_same_each_time(source):
    (genes,) = smallest(source)
    first, second = source.network(genes), source.network(genes)
    source.space.module(genes).load_state_dict(first.state_dict())
    assert all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))
    assert first(torch.zeros(1, *first.input_shape)).shape == (1, source.space.classes)
    next(first.parameters()).data += 1
    assert torch.equal(next(source.network(genes).parameters()), next(second.parameters()))


def test_a_search_never_opens_a_test_image(source):
    missing = Images(np.array(["nowhere.png"], dtype=object), np.array([0]))
    blind = replace(source, data=replace(source.data, test=missing, unsplit=missing))
    accuracy = blind.search_accuracy(epochs_for(source), Path())
    if accuracy.adapt:
        accuracy.adapt(smallest(source), 0, map)
    assert 0 <= accuracy.values(smallest(source))[0] <= 100


def test_a_finished_network_says_where_it_came_from(source):
    (finished,) = source.finished(smallest(source), epochs_for(source))
    assert source.origin in finished.origin
    assert not finished.network.training
    assert 0 <= finished.accuracy.top1 <= finished.accuracy.top5 <= 100
    assert finished.accuracy.images == len(source.data.test)


def test_missing_weights_are_refused_at_once(source):
    with pytest.raises(InputError, match=r"no-such-file|--weights starts"):
        replace(source, weights="no-such-file")
