import os
import sys
from pathlib import Path

import pytest
from support import Finished, foreign_flags, write_images

from archfront.cli.main import main
from archfront.datasets import strangers


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["ARCHFRONT_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def few_strangers():
    """Every trained network looks at all of them."""
    strangers.STRANGERS = 20


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    yield
    # Another test may write a module of the same name.
    for file in tmp_path.glob("*.py"):
        if getattr(sys.modules.get(file.stem), "__file__", None) == str(file):
            del sys.modules[file.stem]


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("ARCHFRONT_DATA", "/nowhere"))
    if not folder.is_dir():
        pytest.skip("the public tables are not at $ARCHFRONT_DATA")
    return folder


@pytest.fixture
def cli(capsys, monkeypatch):
    """Run a command in this process. Text is split at spaces, and other arguments are passed whole."""

    def run(*parts, status=0):
        arguments = [
            each
            for part in parts
            for each in (part.split() if isinstance(part, str) else part if isinstance(part, list) else [part])
        ]
        monkeypatch.setattr(sys, "argv", ["archfront", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main()
        finished = Finished(*capsys.readouterr())
        assert ending.value.code == status, finished.err
        assert not foreign_flags(finished.err, list(map(str, arguments))), finished.err
        return finished

    return run


@pytest.fixture(scope="session")
def colours(tmp_path_factory):
    """A plain folder of three classes that differ in colour."""
    return write_images(tmp_path_factory.mktemp("images") / "colours", ["red", "green", "blue"], 60)


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    """Of timm's smallest EfficientNet, with random weights, so that a pretrained search needs no download."""
    import torch
    from timm_support import random_timm_model

    path = tmp_path_factory.mktemp("checkpoint") / "tiny.pth"
    torch.save({"state_dict": random_timm_model("test_efficientnet", num_classes=7).state_dict()}, path)
    return path


@pytest.fixture(scope="session")
def tiny_imagenet_checkpoint(tmp_path_factory):
    """The same model, with a classifier for ImageNet's 1,000 classes."""
    import torch
    from timm_support import random_timm_model

    path = tmp_path_factory.mktemp("checkpoint") / "tiny-imagenet.pth"
    torch.save({"state_dict": random_timm_model("test_efficientnet").state_dict()}, path)
    return path
