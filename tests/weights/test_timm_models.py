import re
from pathlib import Path

import pytest
import safetensors.torch
import torch

from archfront import InputError
from archfront.weights.timm_models import create_timm


@pytest.fixture
def offline(monkeypatch, tmp_path):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))


def test_offline_the_message_names_the_folder_that_timm_then_reads(offline):
    with pytest.raises(InputError, match=r"hf download timm/test_resnet\.r160_in1k") as refusal:
        create_timm("test_resnet", pretrained=True)
    name, cache = re.search(r"hub/(models--\S+), .* into (\S+) here", str(refusal.value)).groups()
    folder, commit, state = Path(cache, name), "1" * 40, create_timm("test_resnet", pretrained=False).state_dict()
    (folder / "snapshots" / commit).mkdir(parents=True)
    (folder / "refs").mkdir()
    (folder / "refs" / "main").write_text(commit)
    safetensors.torch.save_file(state, folder / "snapshots" / commit / "model.safetensors")
    assert torch.equal(create_timm("test_resnet", pretrained=True).fc.weight, state["fc.weight"])


def test_an_unknown_tag_lists_the_published_ones(offline):
    with pytest.raises(InputError, match=r"has weights for test_resnet\.r160_in1k$"):
        create_timm("test_resnet.other", pretrained=True)
