"""What is done for a GPU's sake. These tests need none."""

import numpy as np
import pytest
import torch
from torch import nn

from archfront.common.errors import InputError
from archfront.datasets.preprocessing import Preprocessing
from archfront.datasets.sources import load_data
from archfront.pruning import resources
from archfront.pruning.image_cache import ALL_AUGMENTATIONS, ImageCache
from archfront.training.accuracy import extract_features
from archfront.training.batches import scoring_transform
from archfront.training.distributed import process_group

SMALL = Preprocessing(size=16, resize=18)


def test_pruned_networks_run_without_cudnn_and_others_with_it():
    assert list(resources.thread_map(lambda _: torch.backends.cudnn.enabled, range(2))) == [False, False]
    assert torch.backends.cudnn.enabled


def test_networks_are_scored_in_full_float32(colours):
    network, seen, before = nn.Flatten(), set(), torch.backends.cudnn.conv.fp32_precision
    network.register_forward_hook(lambda *_: seen.add(torch.backends.cudnn.conv.fp32_precision))
    extract_features(network, load_data(colours).test, scoring_transform(SMALL))
    assert seen == {"ieee"}
    assert torch.backends.cudnn.conv.fp32_precision == before


def test_images_are_the_same_on_any_number_of_threads(colours, monkeypatch):
    def batch(cores):
        monkeypatch.setattr(resources, "usable_cores", lambda: cores)
        images = ImageCache(load_data(colours).train, 0, 32, in_memory=10)
        views = images.random_views([*range(30), 20, 20], SMALL, np.random.default_rng(0), ALL_AUGMENTATIONS)
        return torch.cat([views, images.first(40, SMALL)])

    monkeypatch.setattr(resources, "thread_count", lambda: 1)
    assert torch.equal(batch(1), batch(4))


def test_more_processes_than_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    with pytest.raises(InputError, match="has 1 for 2: start fewer"), process_group():
        pass
