import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from PIL import Image
from support import saved, write_images

from archfront import InputError
from archfront.common.messages import collected_notices
from archfront.deploy.predict import predict_table

CHANNEL_MEANS = """
<ir_version: 8, opset_import: ["" : 17]>
means (float[1, 3, 8, 8] images) => (float[1, 3] logits) { logits = ReduceMean<axes = [2, 3], keepdims = 0>(images) }
"""
CLASSES = ["red", "green", "blue"]
STEPS = {"steps": "…", "size": 8, "resize": 9, "interpolation": "bilinear", "mean": [0] * 3, "std": [1] * 3}
GREEN = np.full((10, 20, 3), (0, 255, 0), dtype=np.uint8)


def network(file="winner-1.onnx", card="winner-1.json", **changes):
    onnx.save(onnx.parser.parse_model(CHANNEL_MEANS), file)
    saved(card, json.dumps({"version": 1, "weights": "trained", "preprocessing": STEPS, "classes": CLASSES} | changes))
    return Path(file)


def test_folders_at_any_depth_and_files():
    write_images(Path("photos/deep"), CLASSES, 2)
    saved("photos/bad.jpg", "x")
    with collected_notices() as notices:
        table = predict_table(network(), ["photos", Path("photos/deep/red/0.png")])
    assert list(table) == ["file", "class", "probability", "known"]
    assert table["class"] == [Path(file).parent.name for file in table["file"]]
    assert len(table["file"]) == 7 and "bad.jpg" in notices[0]
    assert predict_table(network(), np.array(table["file"])) == table


@pytest.mark.parametrize("images", [GREEN, [GREEN], GREEN[None], Image.fromarray(GREEN)])
def test_images_in_memory(images):
    expected = {"file": ["image 0"], "class": ["green"], "probability": [pytest.approx(np.e / (np.e + 2))]}
    assert predict_table(network(), images) == expected | {"known": [True]}


def test_the_card_sets_the_threshold_and_the_temperature():
    table = predict_table(network(known_threshold=0.7, temperature=0.5), [GREEN, GREEN // 2])
    assert table["known"] == [True, False]
    assert table["probability"][0] == pytest.approx(np.e**2 / (np.e**2 + 2))


def test_an_export_by_file_or_folder():
    Path("out").mkdir()
    for model in (network("out/model.int8.onnx", "out/card.json"), network("out/model.onnx", "out/card.json"), "out"):
        assert predict_table(model, GREEN)["class"] == ["green"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weights": "untrained", "preprocessing": None, "classes": None}, "is untrained"),
        ({"card": "other.json"}, "has no card"),
        ({"classes": ["a", "b"]}, "card of another network"),
        ({"classes": 3}, "not a network's card"),
        ({"version": 99}, "upgrade archfront"),
    ],
)
def test_models_that_are_refused(changes, message):
    with pytest.raises(InputError, match=message):
        predict_table(network(**changes), GREEN)


@pytest.mark.parametrize(
    ("images", "message"),
    [("lost.png", "no image or folder"), ("winner-1.json", "is broken"), (".", "no images"), (GREEN / 255, "uint8")],
)
def test_images_that_are_refused(images, message):
    with pytest.raises(InputError, match=message):
        predict_table(network(), images)


def test_torch_is_not_imported(colours):
    code = "import sys, archfront; archfront.predict(*sys.argv[1:]); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, network(), colours], check=True)
