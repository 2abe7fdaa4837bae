"""What an app needs of an export: labels, an example, a signature, and a file that MediaPipe opens."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import installed, write_images

import archfront
from archfront import InputError
from archfront.deploy.backends.litert.backend import converter_python
from archfront.deploy.export.companions import _text

SEARCH = {"space": "timm:test_efficientnet", "resolution": 64, "objectives": "top1,macs", "budget": 2, "winners": 1}
# It has the ImageClassifier resize and normalise the photos, as an app would.
IN_MEDIAPIPE = """import sys, mediapipe
from mediapipe.tasks.python import vision
with vision.ImageClassifier.create_from_model_path(sys.argv[1]) as network:
    for file in sys.argv[2:]:
        best = network.classify(mediapipe.Image.create_from_file(file)).classifications[0].categories[0]
        print(best.category_name, best.score)"""


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("apps") / "photos", ["red", "green", "blue"], 15)


@pytest.fixture(scope="module")
def run(photos, tiny_checkpoint):
    return archfront.search(**SEARCH, epochs=0, weights=tiny_checkpoint, data=photos, out=photos.parent / "run")


def printed(*command):
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def test_an_export_has_labels_its_figures_and_an_example_that_runs(run, photos):
    exported = archfront.export(run, format="onnx", out="shipped")
    assert Path("shipped/labels.txt").read_text() == "blue\ngreen\nred\n"
    assert f"| top1 | {run.winners.top1[0]:.4g} % | measured | " in Path("shipped/README.md").read_text()
    for photo in photos / "red/0.png", photos / "green/0.png":
        expected = archfront.predict(exported.folder, photo)["class"][0]
        assert printed(sys.executable, "shipped/example.py", photo) == f"{expected}\n"


@pytest.mark.parametrize("precision", [None, "float32", "int8"], ids=["winner", "float32", "int8"])
def test_an_onnx_file_takes_any_number_of_images(run, precision):
    file = run.folder / "winners/winner-1.onnx"
    if precision:
        file = archfront.export(run, format="onnx", precision=precision, out="shipped").files[0]
    forward = installed("onnxruntime").open(file).forward
    images = np.random.default_rng(0).standard_normal((3, 3, 64, 64), dtype=np.float32)
    np.testing.assert_allclose(forward(images), np.concatenate([forward(each[None]) for each in images]), atol=1e-3)


@pytest.mark.slow
def test_core_ml_takes_an_image_and_gives_its_label_in_half_precision(run):
    installed("coreml")
    import coremltools

    exported = archfront.export(run, format="coreml", out="shipped")
    package = coremltools.utils.load_spec("shipped/model.mlpackage")
    assert exported.card["precision"] == "float16"
    assert package.description.input[0].type.imageType.width == 64
    assert package.description.predictedFeatureName == "label"
    assert all(name in str(package.mlProgram) for name in ('"red"', '"green"', '"blue"', "FLOAT16"))


def test_a_users_own_readme_stays(run):
    Path("README.md").write_text("Mine")
    assert "README.md" not in archfront.export(run, format="onnx", out=".").card["files"]
    assert Path("README.md").read_text() == "Mine"


def test_a_second_export_renews_the_readme_and_keeps_an_edited_example(run):
    archfront.export(run, format="safetensors,onnx", out="shipped")
    Path("shipped/example.py").write_text("Mine")
    archfront.export(run, format="onnx", precision="int8", out="shipped")
    assert Path("shipped/example.py").read_text() == "Mine"
    assert "model.int8.onnx" in Path("shipped/README.md").read_text()


def test_users_text_is_no_markup_in_a_readme():
    assert _text("top1_search of <b>_a_|\nb") == r"top1_search of \<b\>\_a\_\| b"


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_litert_file_has_a_named_signature(run, precision):
    installed("litert")
    from ai_edge_litert.interpreter import Interpreter

    archfront.export(run, format="litert", precision=precision, out="shipped")
    signatures = Interpreter("shipped/model.tflite").get_signature_list()
    assert signatures == {"serving_default": {"inputs": ["images"], "outputs": ["logits"]}}


@pytest.mark.slow
@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_mediapipe_gives_the_classes_that_predict_does(run, photos, precision):
    installed("mediapipe")
    if not (python := converter_python()) or subprocess.run([python, "-c", "import mediapipe"]).returncode:
        pytest.skip("mediapipe is not installed beside litert-torch")
    exported = archfront.export(run, format="mediapipe", precision=precision, out="shipped")
    predicted = archfront.predict(exported.folder, photos)
    names, scores = np.reshape(
        printed(python, "-c", IN_MEDIAPIPE, exported.files[0], *predicted.file).split(), (-1, 2)
    ).T
    assert list(names) == list(predicted["class"])
    assert np.abs(scores.astype(float) - predicted.probability).mean() < 0.05
    assert printed(python, "shipped/example.py", predicted.file[0]) == f"{names[0]}\n"


def test_mediapipe_needs_trained_weights_and_is_no_runtime():
    installed("mediapipe")
    options = {"space": "nb201", "resolution": 8, "objectives": "macs", "budget": 2, "winners": 0}
    with pytest.raises(InputError, match="only a format of `export`"):
        archfront.search(**options, runtime="mediapipe")
    result = archfront.search(**options)
    with pytest.raises(InputError, match="needs trained weights"):
        archfront.export(result, arch=result.front.arch[0], format="mediapipe", untrained=True)


@pytest.mark.slow
def test_the_times_of_a_search_in_litert_hold_for_mediapipe(photos, tiny_checkpoint, capsys):
    installed("mediapipe")
    options = SEARCH | {"objectives": "top1,latency", "runtime": "litert"}
    result = archfront.search(**options, epochs=0, weights=tiny_checkpoint, data=photos)
    archfront.export(result, format="mediapipe", out="app")
    assert "times are not those" not in capsys.readouterr().err
    archfront.export(result, format="onnx", out="server")
    assert "times are not those of model.onnx" in capsys.readouterr().err
