from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from timm_support import random_timm_model

from archfront.datasets.images import Images
from archfront.datasets.preprocessing import Preprocessing, fitted, normalised
from archfront.datasets.sources import load_data
from archfront.network.layers import Conv, Norm, Shape
from archfront.pruning.cuts import read_cut
from archfront.pruning.guide import whole_model
from archfront.pruning.space import Pretrained
from archfront.pruning.timm_reader import Piece, WeightedUnit
from archfront.pruning.weights import finishing
from archfront.pruning.weights.photos import Photos
from archfront.pruning.weights.pieces import run
from archfront.pruning.weights.recent import Recent
from archfront.pruning.weights.source import TimmWeights
from archfront.pruning.weights.surgery import channel_order, repaired
from archfront.training import ridge

SPACE = Pretrained(3, ("test_efficientnet",), (64,))


@pytest.fixture(scope="module")
def source(colours, tiny_checkpoint):
    """With shuffled labels, so that no network is right on every image."""
    data = load_data(colours)
    shuffled = replace(data.train, labels=np.random.default_rng(0).permutation(data.train.labels))
    return TimmWeights(SPACE, replace(data, training=shuffled.sample(40, 0)), str(tiny_checkpoint))


@pytest.mark.parametrize("columns", [5, 50])
def test_the_head_and_its_leave_one_out_scores_are_scikit_learns(columns):
    torch.manual_seed(0)
    features, labels = torch.randn(20, columns), torch.arange(20) % 3
    head = ridge.fit_head(features, labels, 3)
    standard, targets = ((features - head.mean) / head.deviation).numpy(), np.eye(3)[labels]
    theirs = Ridge(alpha=ridge.STRENGTH * np.square(standard).sum() / 20)
    assert head(features).numpy() == pytest.approx(theirs.fit(standard, targets).predict(standard), abs=1e-4)
    left_out = cross_val_predict(theirs, standard, targets, cv=LeaveOneOut())
    assert ridge.left_out_scores(features, labels, 3).numpy() == pytest.approx(left_out, abs=1e-4)


def test_channels_are_ordered_by_what_they_add():
    first, second, noise = torch.randn(3, 500, generator=torch.Generator().manual_seed(0))
    inner = torch.stack([10 * noise, second, first + 0.3 * noise, first], dim=1)
    assert channel_order(inner, (3 * first + second)[:, None], 2).tolist() == [3, 1]


def test_a_repair_makes_up_for_a_channel_that_others_explain():
    kept = torch.randn(2000, 2, generator=torch.Generator().manual_seed(0))
    removed = kept @ torch.tensor([[2.0], [-1.0]]) + 5
    unit = WeightedUnit((), (Piece(Conv(1), (torch.ones(1, 2, 1, 1), torch.zeros(1))), Piece(Norm())))
    weight, bias = repaired(unit, kept, removed).projection[0].tensors
    assert [*weight.flatten().tolist(), *bias.tolist()] == pytest.approx([3, 0, 5], abs=0.1)


def test_a_score_does_not_depend_on_what_was_scored_before(source):
    genes = SPACE.sample(12, np.random.default_rng(0))
    top1 = source.search_accuracy(None, None).values
    together = top1(genes)
    assert len(set(together)) > 6
    for row, value in zip(genes[::3], together[::3], strict=True):
        source._bench.forget_activations()
        assert top1(row[None])[0] == value


def test_tuned_weights_are_kept_only_where_held_out_images_prefer_them(source, monkeypatch):
    cut = read_cut("test_efficientnet@64:4,4,4,4s:2d")
    for scores, is_tuned in (([50, 60], True), ([60, 50], False), ([60, 60], False)):
        monkeypatch.setattr(finishing, "smoothed_top1", lambda *_, scores=scores: scores.pop(0))
        (chosen,) = source._finisher.versions(cut, 1, both=False)
        assert bool(chosen.updates) == is_tuned


def test_tuning_learns_what_the_frozen_network_cannot_and_leaves_the_model_alone(source):
    cut, bench = read_cut("test_efficientnet@64:4,4,4,4s:1"), source._bench
    before = [tensor.clone() for unit in bench.cutter(cut).whole for piece in unit.inner for tensor in piece.tensors]
    frozen, tuned = (
        source._finisher._candidate(cut, each.chain, 0) for each in source._finisher.versions(cut, 30, both=True)
    )
    assert bench.left_out_top1(tuned.plain) > bench.left_out_top1(frozen.plain) + 2
    after = [tensor for unit in bench.cutter(cut).whole for piece in unit.inner for tensor in piece.tensors]
    assert all(map(torch.equal, before, after))


def test_any_first_photos_hold_every_class_in_its_share():
    labels = np.repeat([0, 1, 2], [80, 18, 2])
    order = Photos(Images(np.zeros((100, 2, 2), dtype=np.uint8), labels), 0, 8).images.labels
    assert (set(order[:3]), np.bincount(order[:50]).tolist()) == ({0, 1, 2}, [40, 9, 1])


def test_the_cache_keeps_the_most_recent_within_its_bound():
    cache = Recent(10)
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
    # The shorter cut has no pointwise convolution to tune.
    finished = [(each.tuned, each.accuracy.top1) for each in source.whole_models(genes, 1)]
    assert finished == [(False, 100), (True, 100), (False, 100)]


def test_a_grey_stem_computes_what_the_colour_one_does_from_a_grey_image(source):
    colour, grey = (whole_model("test_efficientnet", Shape(channels, 64, 96)) for channels in (3, 1))
    image = source._bench.photos.open(0).convert("L").convert("RGB")
    found = []
    for cut in (colour, grey):
        steps = source._bench.steps(cut)
        pixels = torch.from_numpy(normalised(fitted(image, steps), steps))[None]
        # At the rim the padding stands for slightly different greys.
        found.append(run(source._bench.cutter(cut).whole[0].inner, pixels)[..., 1:-1, 1:-1])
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
    photos = source._bench.photos
    small, large = (
        photos.read_views(
            lambda pixels: pixels, 50, Preprocessing(size=size, resize=size), frozenset({"mirror", "crop"})
        )
        for size in (64, 256)
    )
    shrunk = torch.nn.functional.avg_pool2d(large, 4)
    same_photo = (small[:10] - small[40:]).abs().mean()
    assert (shrunk - small).abs().mean() < 0.2 * same_photo


def test_a_pupil_that_sees_what_its_teacher_saw_gives_the_teachers_scores():
    features, unseen = torch.randn(2, 400, 6, generator=torch.Generator().manual_seed(0))
    teacher = ridge.fit_head(features, features[:, :3].argmax(dim=1), 3)
    pupil = ridge.fit_to_teacher(features, teacher(features), views=1)
    assert torch.allclose(pupil(unseen), teacher(unseen), atol=0.01)
