import numpy as np
import torch
from onnx import TensorProto, helper, numpy_helper

from archfront.backends.onnx_runtime import OnnxRuntime, quantised
from archfront.datasets.images import Images
from archfront.training.accuracy import accuracies


def test_int8_sums_do_not_saturate():
    """The largest weights on the largest inputs overflow 16 bits on x86 processors without VNNI."""
    ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 32, 4, 4]) for name in ("images", "logits")]
    weights = numpy_helper.from_array(np.ones((32, 32, 1, 1), dtype=np.float32), "weights")
    node = helper.make_node("Conv", ["images", "weights"], ["logits"], kernel_shape=[1, 1])
    graph = helper.make_graph([node], "sum", ends[:1], ends[1:], [weights])
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 18)])
    images = np.ones((1, 32, 4, 4), dtype=np.float32)
    summed = OnnxRuntime().load({".onnx": quantised(model.SerializeToString(), [images])})(images)
    assert np.allclose(summed, 32 * images, rtol=0.02)


def test_tied_logits_go_to_the_earlier_class():
    def tied_logits(_image):
        return torch.zeros(10, 1, 1)

    images = Images(np.zeros((4, 2, 2), dtype=np.uint8), np.array([0, 0, 4, 5]))
    assert accuracies([torch.nn.Flatten()], images, tied_logits)[0][:2] == (50, 75)
