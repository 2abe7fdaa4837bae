import numpy as np
import pytest
import timm
import torch
from PIL import Image
from sklearn.datasets import load_sample_images

from archfront import InputError
from archfront.datasets.images import Data, Images
from archfront.datasets.preprocessing import Preprocessing
from archfront.spaces.ofa import Ofa
from archfront.training.batches import scoring_transform
from archfront.weights.mobilenet_start import MODEL, mobilenet, start_from
from archfront.weights.supernet import Supernet
from archfront.weights.supernet_source import SupernetWeights

AS_TIMM = {
    "ks": [3, 3, 5, 5, 5, 3, 3, 3, 3, 3, 3, 5, 5, 5],
    "e": [4, 3, 3, 3, 3, 6, 3, 3, 3, 6, 6, 6, 6, 6],
    "d": [2, 3, 4, 2, 3],
    "r": 128,
}
LARGEST = {"ks": [7] * 20, "e": [6] * 20, "d": [4] * 5, "r": 128}


def genes_of(arch, width):
    return np.array(Ofa().parse(str(arch | {"w": width})))


def started(model, width):
    supernet = Supernet([width], 1000)
    start_from(model, supernet.elastic(width), with_classifier=True)
    return supernet


@pytest.fixture(scope="module")
def stand_in():
    """Return timm's model with random weights and distinct channels, and the images that its batch norm fits."""
    torch.manual_seed(0)
    model, images = timm.create_model(MODEL), torch.randn(8, 3, 64, 64)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter) if parameter.ndim == 1 else 0
    torch.optim.swa_utils.update_bn([images], model)
    return model.eval(), images


def test_with_a_feature_to_spare_the_logits_are_timms(stand_in):
    model, images = stand_in
    supernet = started(model, 1.2)
    for arch in (AS_TIMM, LARGEST):
        assert torch.allclose(supernet.activate(genes_of(arch, 1.2)).eval()(images), model(images), atol=1e-3)


def test_every_padded_weight_gets_a_gradient(stand_in):
    model, images = stand_in
    network = started(model, 1.0).activate(genes_of(LARGEST, 1.0)).train()
    optimizer = torch.optim.SGD(network.parameters(), 0.01)
    for _ in range(2):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(network(images), torch.arange(8)).backward()
        optimizer.step()
    padded, added = network.blocks[2].conv, network.blocks[4].conv
    for block in (padded, added):
        for layer in (block.inverted_bottleneck, block.depth_conv, block.point_linear):
            assert layer.conv.conv.weight.grad.count_nonzero() > 0.99 * layer.conv.conv.weight.numel()


@pytest.mark.parametrize("name", ["resnet18", "tf_mobilenetv3_large_100", f"{MODEL}.ra4_e3600_r224_in1k"])
def test_other_models_are_refused_by_name(name):
    with pytest.raises(InputError, match=f"timm:{name} cannot start"):
        mobilenet(name)


def test_even_on_imagenet_the_other_subnets_need_training(stand_in, monkeypatch, tmp_path):
    monkeypatch.setattr("archfront.weights.mobilenet_start.create_timm", lambda *_, **__: stand_in[0])
    images = Images(np.zeros((20, 8, 8, 3), np.uint8), np.zeros(20, np.int64))
    data = Data("imagenet", list(map(str, range(1000))), images, images, 0, is_imagenet=True)
    source = SupernetWeights(Ofa(), data, f"timm:{MODEL}")
    assert (source.recipe(None).epochs, source.recipe(0).epochs) == (10, 0)
    assert source.search_accuracy(None, tmp_path).adapt
    assert not source.search_accuracy(0, tmp_path).adapt


@pytest.mark.slow
@pytest.mark.parametrize(("width", "low", "high"), [(1.0, 1e-3, 0.05), (1.2, 0, 1e-4)])
def test_the_published_weights_on_photographs(width, low, high):
    model, transform = mobilenet(MODEL), scoring_transform(Preprocessing(size=224, resize=256))
    images = torch.stack([transform(Image.fromarray(pixels)) for pixels in load_sample_images().images])
    logits, expected = started(model, width).inherit(genes_of(AS_TIMM, width))(images), model(images)
    assert low <= (logits - expected).std() < high
    assert torch.equal(logits.argmax(dim=1), expected.argmax(dim=1))
