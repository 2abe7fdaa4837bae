"""Searches at int8 and for other runtimes, and their exports, as a user meets them."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import onnx
import pytest
from support import installed, read, write_images

import archfront
from archfront.deploy.backends.backend import difference_from_torch
from archfront.deploy.backends.litert.backend import converter_python
from archfront.deploy.spec import single_block
from archfront.network.blocks import Block, op
from archfront.network.layers import Act, Classifier, Conv, MomentPool, Norm, SqueezeExcite
from archfront.network.shapes import Shape
from archfront.objectives import costs

pytestmark = pytest.mark.slow

TINY = "search --space nb201 --resolution 8 --budget 30 --population 10"
BOTTLENECK = (
    *(Conv(16, 3, 2), Norm(), Act("h_swish"), Conv(16, 5, groups=16), Norm(), Act(), SqueezeExcite(8)),
    *(Conv(8), Norm(), MomentPool(), Classifier(3)),
)


@pytest.fixture(scope="module")
def int8_run(tmp_path_factory, tiny_checkpoint):
    installed("litert")
    folder = tmp_path_factory.mktemp("shipping")
    archfront.search(
        space="timm:test_efficientnet",
        weights=tiny_checkpoint,
        data=write_images(folder / "photos", ["red", "green", "blue"], 20),
        objectives="top1,macs",
        resolution="64x96",
        channels=1,
        max={"flash": "60kB"},
        runtime="litert",
        precision="int8",
        budget=8,
        epochs=0,
        winners=2,
        seed=3,
        out=folder / "run",
    )
    return folder / "run"


def test_winners_are_int8_files_with_their_own_accuracy_and_size(int8_run):
    for winner in read(int8_run / "winners.csv").itertuples():
        file = int8_run / winner.file
        card = json.loads(file.with_suffix(".json").read_text())
        assert (file.suffix, card["layout"], card["input"]["type"]) == (".tflite", "NHWC", "int8")
        assert file.stat().st_size == winner.flash_measured <= 60_000
        assert winner.float32_ms > 0
        for each in (file, file.with_suffix(".onnx")):
            top1 = archfront.evaluate(each, data=int8_run.parent / "photos").top1[0]
            assert top1 == card["by_file"][each.name]["top1"]
        assert card["by_file"][file.name]["top1"] == pytest.approx(winner.top1)
        assert onnx.TensorProto.INT8 in {
            each.data_type for each in onnx.load(file.with_suffix(".onnx")).graph.initializer
        }
    assert "float32 in litert" in json.loads((int8_run / "summary.json").read_text())["int8"]
    before = read(int8_run / "winners.csv")
    assert archfront.evaluate(int8_run).top1.tolist() == pytest.approx(before.top1.tolist())


@pytest.mark.parametrize(
    ("format", "precision"),
    [
        ("litert", None),
        ("openvino", None),
        ("ncnn", None),
        ("onnx", None),
        ("openvino", "float32"),
        ("ncnn", "float32"),
    ],
)
def test_an_export_classifies_with_only_its_cards_usage_code(int8_run, format, precision):
    installed({"onnx": "onnxruntime"}.get(format, format))
    made = archfront.export(int8_run, format=format, precision=precision, out="shipped")
    (file,) = (each for each in made.files if each.suffix in (".onnx", ".tflite", ".xml", ".param"))
    assert made.card["precision"] == (precision or "int8")
    assert made.card["figures"]["top1"]["value"] == archfront.evaluate(file, data=int8_run.parent / "photos").top1[0]
    assert not precision or made.card["by_file"][file.name]["agreement_with_torch"] == 100
    shutil.copy(next((int8_run.parent / "photos/green").iterdir()), "shipped/photo.jpg")
    alone = (
        "import os, sys; sys.modules.update(archfront=None, torch=None); os.environ['OPENVINO_TELEMETRY_OPTOUT'] = '1'"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", f"{alone}\n{made.card['usage']}"], cwd="shipped", text=True
    )
    assert printed.strip() == archfront.predict("shipped", "shipped/photo.jpg")["class"][0]


def test_the_exported_file_is_the_winners_even_without_the_images(int8_run, cli):
    photos = int8_run.parent / "photos"
    photos.rename(away := photos.with_name("away"))
    try:
        exported = cli("export --format litert --out shipped", int8_run)
    finally:
        away.rename(photos)
    assert "not compared on real images" in exported.err
    assert Path("shipped/model.tflite").read_bytes() == (int8_run / "winners/winner-1.tflite").read_bytes()
    assert exported.table.top1[0] == read(int8_run / "winners.csv").top1[0]
    Path("shipped/model.tflite").write_bytes(b"torn")
    assert "not a litert network" in cli("predict shipped", photos, status=2).err
    assert "not int8" in cli("export --format torch --precision int8", int8_run, status=2).err


def test_core_ml_is_converted_with_a_warning_that_it_was_not_run(int8_run, cli):
    installed("coreml")
    exported = cli("export --format coreml --out shipped", int8_run)
    assert "converted but not run" in exported.err and exported.table.top1.isna().all()
    assert Path("shipped/model.mlpackage/Manifest.json").exists()
    assert "cannot be run on this machine" in cli("predict shipped", int8_run.parent / "photos", status=2).err
    cli("export --format onnx --out shipped", int8_run)
    assert sorted(file.name for file in Path("shipped").glob("model*")) == ["model.mlpackage", "model.onnx"]


def test_a_winner_whose_file_is_too_large_is_replaced(cli, monkeypatch):
    estimate = costs.flash_bytes
    monkeypatch.setattr(costs, "flash_bytes", lambda *arguments: estimate(*arguments) // 2)
    made = cli(TINY, "--objectives avg_deg,macs --precision int8 --max flash=500kB --winners 1 --out run")
    assert "the next best replaces it" in made.err
    assert Path("run/winners/winner-1.onnx").stat().st_size == made.table.flash_measured[0] <= 500_000


@pytest.mark.parametrize("runtime", ["litert", "openvino", "ncnn"])
def test_a_search_is_timed_in_its_runtime(cli, runtime):
    suffix = installed(runtime).suffixes[0]
    winners = cli(TINY, "--objectives avg_deg,latency --winners 1 --out run --runtime", runtime).table
    assert winners.file[0] == f"winners/winner-1{suffix}" and winners.latency_spread[0] >= 0
    assert Path("run", winners.file[0]).exists() and Path("run/winners/winner-1.onnx").exists()
    assert runtime in json.loads(Path("run/summary.json").read_text())["objectives"][1]["trust"]


def litert_operators(files):
    from ai_edge_litert.interpreter import Interpreter

    names = (each["op_name"] for each in Interpreter(model_content=files[".tflite"])._get_ops_details())
    # Our classifier is a convolution, and the converter folds a gate's addition into the bias before it.
    return Counter(
        "CONV_2D" if name == "FULLY_CONNECTED" else name for name in names if name not in ("ADD", "TRANSPOSE")
    )


def ncnn_operators(files):
    kinds = (line.split()[0] for line in files[".param"].decode().splitlines()[2:])
    return Counter(kind for kind in kinds if kind.startswith(("Convolution", "InnerProduct", "Pooling", "HardSwish")))


@pytest.mark.parametrize(("runtime", "operators"), [("litert", litert_operators), ("ncnn", ncnn_operators)])
def test_the_timed_file_has_the_operators_of_the_vendors_converter(runtime, operators):
    backend = installed(runtime)
    if runtime == "litert" and not converter_python():
        pytest.skip("litert-torch is not installed")
    model = single_block(Block(op("any", *BOTTLENECK), Shape(3, 16, 20)))
    converted, writer = backend.export(model)
    assert writer != "archfront"
    assert difference_from_torch(runtime, backend.load(converted), model.module(), (3, 16, 20)) < 1e-4
    assert operators(backend.write(model)) == operators(converted)
