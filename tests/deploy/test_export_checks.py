"""The checks of an export, without a run."""

import numpy as np
import pytest

from archfront import InputError
from archfront.deploy.export.exporter import Request, plan_export
from archfront.deploy.export.folder import ExportFolder
from archfront.deploy.export.weight_formats import Exportable
from archfront.deploy.spec import untrained
from archfront.spaces.nb201 import Nb201

SPACE = Nb201()


def planned(formats=("onnx",), *, int8=False, max_loss=None):
    request = Request(formats, None, int8, max_loss, None)
    return request, plan_export(SPACE, request, ["onnxruntime"], "float32")[0]


def test_int8_is_written_beside_the_float_onnx_file():
    _, outputs = planned(int8=True)
    assert [(output.name, output.precision) for output in outputs] == [
        ("model.onnx", "float32"),
        ("model.int8.onnx", "int8"),
    ]


@pytest.mark.parametrize(("max_loss", "allowed", "refused"), [(None, 89.1, 88.9), (3, 87.1, 86.9)])
def test_int8_may_lose_only_the_allowed_accuracy(max_loss, allowed, refused):
    request, (_, output) = planned(int8=True, max_loss=max_loss)
    output.record_accuracy({"top1": allowed}, 90, request)
    assert output.facts == {"top1": allowed, "float32_top1": 90}
    with pytest.raises(InputError, match="nothing was exported"):
        output.record_accuracy({"top1": refused}, 90, request)


def test_a_folder_takes_only_files_that_match_the_weights_it_holds(tmp_path):
    genes = SPACE.sample(1, np.random.default_rng(0))
    (arch,), layout = SPACE.texts(genes), SPACE.layout(genes[0])
    spec, (_, (output,)) = untrained(layout, genes[0]), planned()
    output.files = output.backend.write(spec)
    with pytest.raises(RuntimeError, match="differ from torch's"):
        output.check_logits(untrained(layout, genes[0], seed=1).module())
    card = {"arch": arch, "input": {"shape": [1, 3, 32, 32]}, "output": {"shape": [1, 10]}, "preprocessing": None}
    card |= {"classes": None, "weights": "untrained", "license": None, "figures": {}}
    folder, network = tmp_path / "shipped", Exportable(SPACE, arch, spec.module(), "untrained")
    written = ExportFolder(folder, arch, "digest", "untrained").write([output], ["safetensors"], network, card)
    assert written["files"] == ["model.onnx", "model.safetensors", "README.md", "labels.txt", "example.py"]
    assert (folder / "model.onnx").read_bytes() == output.files[".onnx"]
    with pytest.raises(InputError, match="other weights"):
        ExportFolder(folder, arch, "another digest", "untrained")
