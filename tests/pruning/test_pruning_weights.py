"""Channel selection, repair, heads, fine-tuning and distillation."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict
from support import write_images
from timm_support import random_timm_model

from archfront.datasets.images import Images
from archfront.datasets.preprocessing import Preprocessing, fitted, normalised
from archfront.datasets.reading import Reading
from archfront.datasets.sources import load_data
from archfront.network.layers import Act, Conv, Norm
from archfront.network.shapes import Shape
from archfront.problem.options import ProblemOptions
from archfront.problem.resolve import search_problem
from archfront.pruning.architecture import parse_arch, unpruned_arch
from archfront.pruning.channel_selection import measure_channels, prune_unit, rank_channels
from archfront.pruning.distillation import fit_student
from archfront.pruning.folded import FoldedLayer, FoldedUnit, pooled_features, run_layers
from archfront.pruning.image_cache import ImageCache
from archfront.pruning.pruner import repair_projection
from archfront.pruning.resources import LruCache
from archfront.pruning.scoring import SearchScores
from archfront.pruning.space import Pretrained
from archfront.pruning.units import Unit, UnitConfig
from archfront.pruning.weight_source import TimmWeights
from archfront.training import ridge
from archfront.training.distributed import device

SPACE = Pretrained(3, ("test_efficientnet",), (64,))


@pytest.fixture(scope="module")
def source(colours, tiny_checkpoint):
    """Return a source whose labels are shuffled, so that no network is right on every image."""
    data = load_data(colours)
    shuffled = replace(data.train, labels=np.random.default_rng(0).permutation(data.train.labels))
    return TimmWeights(SPACE, replace(data, training=shuffled.sample(40, 0)), str(tiny_checkpoint))


@pytest.mark.parametrize("columns", [5, 50])
@pytest.mark.parametrize(("shots", "class_weights"), [(1, [1.0, 1, 1]), (3, [0.5, 1, 4])])
def test_the_head_and_its_leave_one_out_scores_match_scikit_learn(columns, shots, class_weights):
    torch.manual_seed(0)
    features, groups = torch.randn(20, columns), torch.randperm(20) // shots
    images = ridge.Labelled(groups % 3, groups, torch.tensor(class_weights))
    head, weights = ridge.fit_head(features, images), images.weights.numpy()
    standard, targets = ((features - head.mean) / head.std).numpy(), images.one_hot().numpy()
    reference = Ridge(alpha=ridge.PENALTY * weights @ np.square(standard).sum(axis=1) / 20)
    expected = reference.fit(standard, targets, weights).predict(standard)
    assert head(features).numpy() == pytest.approx(expected, abs=1e-4)
    left_out = cross_val_predict(
        reference, standard, targets, groups=groups.numpy(), cv=LeaveOneGroupOut(), params={"sample_weight": weights}
    )
    assert ridge.leave_one_out_scores(features, images).numpy() == pytest.approx(left_out, abs=1e-4)


def test_channels_are_ranked_by_how_much_they_reduce_the_residual():
    first, second, noise = torch.randn(3, 500, generator=torch.Generator().manual_seed(0))
    inner = torch.stack([10 * noise, second, first + 0.3 * noise, first], dim=1)
    assert rank_channels(inner, (3 * first + second)[:, None], 2).tolist() == [3, 1]


def test_repair_reconstructs_a_removed_channel_from_the_others():
    kept = torch.randn(2000, 2, generator=torch.Generator().manual_seed(0))
    removed = kept @ torch.tensor([[2.0], [-1.0]]) + 5
    unit = FoldedUnit((), (FoldedLayer(Conv(1), (torch.ones(1, 2, 1, 1), torch.zeros(1))), FoldedLayer(Norm())))
    weight, bias = repair_projection(unit, kept, removed).projection[0].tensors
    assert [*weight.flatten().tolist(), *bias.tolist()] == pytest.approx([3, 0, 5], abs=0.1)


def test_pruning_keeps_the_channels_that_the_projection_reads():
    torch.manual_seed(0)
    expansion = FoldedLayer(Conv(32), (torch.randn(32, 32, 1, 1), torch.zeros(32)))
    projection = FoldedLayer(Conv(16), (torch.eye(32)[1::2, :, None, None], torch.zeros(16)))
    unit = Unit("block", (expansion.layer, Act()), (projection.layer,))
    unpruned, x = FoldedUnit((expansion, FoldedLayer(Act())), (projection,)), torch.randn(8, 32, 8, 8)
    pruned = prune_unit(unit, unpruned, UnitConfig(2, has_se=False), measure_channels(unit, unpruned, x)[0])
    assert run_layers(pruned.inner, x).shape[1] == 16
    assert torch.allclose(*(run_layers(each.inner + each.projection, x) for each in (pruned, unpruned)), atol=1e-4)


@torch.no_grad()
def test_repair_brings_a_pruned_networks_features_nearer_to_the_unpruned_models(source, monkeypatch):
    session, unpruned = source._load_session(), unpruned_arch("test_efficientnet", Shape(3, 64, 64))
    arch = unpruned._replace(configs=(UnitConfig(1, has_se=False),) * len(unpruned.configs)).canonical()
    pruner, images = session.pruner(arch), session.train.first(16, session.preprocessing(arch))
    expected = pooled_features(unpruned, pruner.unpruned, images)

    def error():
        weights = pruner.prune(arch)
        session.clear_caches()
        return (pooled_features(arch, weights, images) - expected).norm()

    with_repair = error()
    monkeypatch.setattr("archfront.pruning.pruner.repair_projection", lambda unit, *_: unit)
    assert with_repair < 0.5 * error()


def test_a_score_does_not_depend_on_what_was_scored_before(source):
    genes = SPACE.sample(12, np.random.default_rng(0))
    top1 = source.search_accuracy(None, None).values
    together = top1(genes)
    assert len(set(together)) > 6
    for row, value in zip(genes[::3], together[::3], strict=True):
        source._load_session().clear_caches()
        assert top1(row[None])[0] == value


def test_tuned_weights_are_kept_only_where_held_out_images_prefer_them(source, monkeypatch):
    arch = parse_arch("test_efficientnet@64:4,4,4,4s:2d")
    for scores, is_tuned in (([50, 60], True), ([60, 50], False), ([60, 60], False)):
        answers = iter(SearchScores(top1, []) for top1 in scores)
        monkeypatch.setattr("archfront.pruning.fitting.search_scores", lambda *_, answers=answers: next(answers))
        (chosen,) = source._load_fitter().fit(arch, 1, both=False)
        assert bool(chosen.updates) == is_tuned


def test_tuning_learns_what_the_frozen_network_cannot_and_leaves_the_model_alone(source):
    arch, session = parse_arch("test_efficientnet@64:4,4,4,4s:1"), source._load_session()
    before = [
        tensor.clone() for unit in session.pruner(arch).unpruned for layer in unit.inner for tensor in layer.tensors
    ]
    frozen, tuned = (
        source._load_fitter()._backbone(arch, each.weights, 0)
        for each in source._load_fitter().fit(arch, 30, both=True)
    )
    assert session._left_out(tuned.features).top1 > session._left_out(frozen.features).top1 + 2
    after = [tensor for unit in session.pruner(arch).unpruned for layer in unit.inner for tensor in layer.tensors]
    assert all(map(torch.equal, before, after))


def test_any_prefix_of_the_cached_images_is_stratified():
    labels = np.repeat([0, 1, 2], [80, 18, 2])
    order = ImageCache(Images(np.zeros((100, 2, 2), dtype=np.uint8), labels), 0, 8).images.labels
    assert (set(order[:3]), np.bincount(order[:50]).tolist()) == ({0, 1, 2}, [40, 9, 1])


def test_the_cache_evicts_the_least_recently_used():
    cache = LruCache(10)
    for key in "abc":
        cache.put(key, key, 4)
        cache.get("a")
    assert ([cache.get(key) for key in "abc"], cache.bytes) == (["a", None, "c"], 8)


@pytest.mark.slow
def test_a_resnet_is_narrowed_repaired_and_tuned(colours):
    torch.save(random_timm_model("test_resnet").state_dict(), "resnet.pth")
    space = Pretrained(3, ("test_resnet",), (64,))
    genes = np.array([space.parse(f"test_resnet@64:{blocks}") for blocks in ("2,3,3,2,4:1", "2,3:2d")])
    source = TimmWeights(space, load_data(colours), "resnet.pth")
    # The shallower network has no pointwise convolution to tune.
    finished = [(each.tuned, each.accuracy.top1) for each in source.score_baselines(genes, 1)]
    assert finished == [(False, 100), (True, 100), (False, 100)]


def test_a_grey_stem_computes_what_the_colour_one_does_from_a_grey_image(source):
    colour, grey = (unpruned_arch("test_efficientnet", Shape(channels, 64, 96)) for channels in (3, 1))
    image = source._load_session().train.open(0).convert("L").convert("RGB")
    found = []
    for arch in (colour, grey):
        steps = source._load_session().preprocessing(arch)
        pixels = torch.from_numpy(normalised(fitted(image, steps), steps))[None].to(device())
        # At the border the padding stands for slightly different greys.
        found.append(run_layers(source._load_session().pruner(arch).unpruned[0].inner, pixels)[..., 1:-1, 1:-1])
    assert found[0].std() > 0.01
    assert torch.allclose(*found, atol=1e-4)


def test_an_oblong_crop_keeps_proportions_and_the_centre():
    columns = np.tile(np.arange(200, dtype=np.uint8)[None, :, None], (200, 1, 3))
    steps = Preprocessing(size=(40, 80), resize=(50, 100))
    across, down = (fitted(Image.fromarray(each), steps)[..., 0] for each in (columns, columns.transpose(1, 0, 2)))
    assert across.shape == (40, 80)
    assert (across[0, [0, -1]].tolist(), down[[0, -1], 0].tolist()) == (
        pytest.approx([20.5, 178.5], abs=1),
        pytest.approx([60.5, 138.5], abs=1),
    )


def test_a_numbered_view_shows_the_same_part_at_any_resolution(source):
    photos = source._load_session().train
    small, large = (
        photos.view_features(
            lambda pixels: pixels, 50, Preprocessing(size=size, resize=size), frozenset({"mirror", "crop"})
        )
        for size in (64, 256)
    )
    shrunk = torch.nn.functional.avg_pool2d(large, 4)
    same_photo = (small[:10] - small[40:]).abs().mean()
    assert (shrunk - small).abs().mean() < 0.2 * same_photo


def test_a_student_with_the_teachers_features_gives_the_teachers_scores():
    features, unseen = torch.randn(2, 400, 6, generator=torch.Generator().manual_seed(0))
    teacher = ridge.fit_head(features, ridge.Labelled(features[:, :3].argmax(dim=1), torch.arange(400), torch.ones(3)))
    student = fit_student(features, teacher(features), views=1)
    assert torch.allclose(student(unseen), teacher(unseen), atol=0.01)


@pytest.mark.parametrize(("side", "gain", "largest"), [(240, 3, 320), (240, 1, None), (200, 3, None)])
def test_a_larger_resolution_is_searched_only_where_it_gains(tiny_checkpoint, monkeypatch, side, gain, largest):
    def scores(_, archs):
        return [SearchScores(50 + gain * (arch.resolution > 224), []) for arch in archs]

    monkeypatch.setattr("archfront.pruning.session.PruningSession.search_scores", scores)
    data = load_data(write_images(Path("set"), "ab", 5, size=side), reading=Reading(group="none"))
    options = {"space": "timm:test_efficientnet", "data": "set", "weights": tiny_checkpoint, "objectives": "top1,macs"}
    sizes = search_problem(ProblemOptions.parse(options), data=data).config.resolution
    assert (sizes and max(sizes)) == largest
