"""A search for LiteRT for Microcontrollers: its arena is true, and its export runs."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import installed, write_images

import archfront
from archfront import InputError
from archfront.datasets.preprocessing import Preprocessing, fitted
from archfront.deploy.devices.ram import micro_arena_bytes
from archfront.deploy.spec import untrained
from archfront.objectives import costs
from archfront.pruning.space import Pretrained
from archfront.spaces.darts import Darts

# As C++ they would end a string, start a trigraph or run into an escape.
CLASSES = ["red", "green", "blue", 'rosé1 "??)\\']
SEARCH = {"space": "timm:test_efficientnet", "runtime": "micro", "objectives": "top1,macs", "epochs": 0, "winners": 2}
PRINT_ALL = """#include <cstdio>
#include "model_data.h"
int main() {
  for (const char* label : kLabels) std::puts(label);
  std::fwrite(kModelData, 1, kModelSize, stdout);
}"""


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = write_images(tmp_path_factory.mktemp("micro") / "photos", [*CLASSES[:3], "rose"], 15)
    (folder / "rose").rename(folder / CLASSES[3])
    return folder


@pytest.fixture(scope="module")
def run(photos, tiny_checkpoint):
    installed("micro")
    options = {"resolution": "32,48", "max": {"ram": "40kB"}, "population": 2, "iterations": 1}
    return archfront.search(**SEARCH, **options, weights=tiny_checkpoint, data=photos, out=photos.parent / "run")


@pytest.fixture(scope="module")
def exported(run):
    return archfront.export(run, format="micro", out=run.folder.parent / "shipped")


@pytest.mark.parametrize(
    ("space", "precision"),
    [
        (Pretrained(5, resolutions=(32, 64)), "int8"),
        (Pretrained(5, ("test_efficientnet",), (48,), channels=1), "float32"),
        (Darts(5, resolution=32, channels=8, cells=1, stem="cifar"), "int8"),
    ],
    ids=["pretrained", "grey", "darts"],
)
def test_ram_is_the_arena_that_the_interpreter_needs(space, precision):
    backend = installed("micro")
    for genes in space.sample(2, np.random.default_rng(1)):
        needed = backend.arena_bytes(backend.write(untrained(space.layout(genes), genes).at(precision)))
        estimate = micro_arena_bytes(space.layout(genes), genes, 1 if precision == "int8" else 4)
        assert estimate == pytest.approx(needed, rel=0.05)


def test_a_space_that_the_interpreter_cannot_run_is_refused():
    installed("micro")
    with pytest.raises(InputError, match="Microcontrollers cannot run networks with"):
        archfront.search(space="vit", runtime="micro", objectives="params,macs")


@pytest.mark.slow
def test_a_winner_that_does_not_fit_is_replaced(monkeypatch):
    installed("micro")
    monkeypatch.setattr(costs, "micro_arena_bytes", lambda *network: micro_arena_bytes(*network) / 2)
    options = {"space": "nb201", "resolution": 8, "objectives": "avg_deg,macs", "budget": 200, "winners": 1}
    result = archfront.search(**options, runtime="micro", max={"ram": "45kB"})
    assert result.front.avg_deg.max() > result.winners.avg_deg[0]
    assert 30_000 < result.winners.ram_measured[0] <= 45_000


@pytest.mark.slow
def test_an_export_runs_in_its_arena_at_the_reported_accuracy(run, exported, photos):
    from archfront.deploy.backends.micro.runner import Network

    facts = exported.card["by_file"]["model.micro.tflite"]
    assert facts["arena_bytes"] == run.winners.ram_measured[0] <= 40_000
    Network(str(exported.folder / "model.micro.tflite"), arena=facts["arena_bytes"])
    assert facts["precision"] == "int8"
    assert archfront.evaluate(exported.folder, data=photos).top1[0] == run.winners.top1[0]


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("c++"), reason="there is no C++ compiler")
def test_the_array_and_the_labels_compile(exported):
    sources = exported.folder / "model.micro"
    Path("main.cc").write_text(PRINT_ALL)
    subprocess.run(
        ["c++", "-std=c++14", "-Wall", "-Werror", "-I", sources, "main.cc", sources / "model_data.cc"], check=True
    )
    labels = "".join(f"{name}\n" for name in exported.card["classes"]).encode()
    assert subprocess.check_output(["./a.out"]) == labels + (exported.folder / "model.micro.tflite").read_bytes()


@pytest.mark.slow
@pytest.mark.skipif("TFLITE_MICRO_FLAGS" not in os.environ, reason="$TFLITE_MICRO_FLAGS does not name the library")
def test_the_cpp_example_classifies_as_predict_does(exported, photos):
    sources = sorted((exported.folder / "model.micro").glob("*.cc"))
    subprocess.run(["c++", "-std=c++17", *sources, *os.environ["TFLITE_MICRO_FLAGS"].split()], check=True)
    predicted, steps = archfront.predict(exported.folder, photos), Preprocessing(**exported.card["preprocessing"])
    frames = b"".join(fitted(Image.open(file), steps).tobytes() for file in predicted.file)
    printed = subprocess.check_output(["./a.out"], input=frames).decode().splitlines()
    assert printed == list(predicted["class"] + np.where(predicted.known, "", " (not known)"))
