import numpy as np
import pytest

import archfront
from archfront.deploy.backends.catalogue import find_backend
from archfront.deploy.devices.ram import arena_bytes
from archfront.deploy.spec import untrained
from archfront.network.blocks import op
from archfront.network.layers import Act, Conv, Norm
from archfront.network.layout import Layout
from archfront.pruning.space import Pretrained
from archfront.spaces.catalogue import SPACES

CASES = {
    "pretrained": (Pretrained(5, resolutions=(64, (96, 128))), 6),
    "grey": (Pretrained(5, ("test_efficientnet",), (96,), channels=1), 2),
    "ofa": (SPACES["ofa"](classes=5, resolutions=(128,)), 1),
    "nb201": (SPACES["nb201"](), 2),
}


def planned_arena(content):
    """Return the size of a file's arena, from the addresses that LiteRT gives its tensors."""
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    resolver = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    interpreter = litert.Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()
    written = [index for operator in interpreter._get_ops_details() for index in operator["outputs"]]
    tensors = [interpreter.tensor(index)() for index in (interpreter.get_input_details()[0]["index"], *written)]
    return max(each.ctypes.data + each.nbytes for each in tensors) - min(each.ctypes.data for each in tensors)


@pytest.mark.parametrize("precision", ["int8", "float32"])
@pytest.mark.parametrize("case", CASES)
def test_flash_and_ram_match_a_litert_file_and_its_arena(case, precision):
    pytest.importorskip("ai_edge_litert")
    space, count = CASES[case]
    genes = space.sample(count, np.random.default_rng(1))
    options = {"space": space.name, "classes": space.classes, "precision": precision}
    scored = archfront.score(space.texts(genes), objectives="flash,ram", **options)
    files = [find_backend("litert").write(untrained(space.layout(row), row).at(precision)) for row in genes]
    assert scored.flash.tolist() == pytest.approx([len(each[".tflite"]) for each in files], rel=0.1)
    assert scored.ram.tolist() == pytest.approx([planned_arena(each[".tflite"]) for each in files], rel=0.03)


def test_an_arena_holds_the_input_throughout_and_reuses_the_rest():
    net = Layout(8)
    x = net.add(op("wide", Conv(32), Norm(), Act()), net.image)
    x = net.add(op("narrow", Conv(16), Norm()), x)
    net.add(op("wide again", Conv(32)), x)
    assert arena_bytes(net, np.zeros(1, dtype=np.int64), 4) == 4 * 8 * 8 * (3 + 32 + 16)
