import shutil
import tomllib
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from support import read, write_images
from torch.nn import functional

import archfront
from archfront import InputError
from archfront.common.amounts import parse_duration
from archfront.datasets.preprocessing import Preprocessing
from archfront.datasets.sources import load_data
from archfront.datasets.unlabelled import new_photos, repeats_test, unlabelled_files
from archfront.network.layers import Conv
from archfront.network.shapes import Shape
from archfront.problem.options import Round, TrainingOptions
from archfront.pruning import disk_cache
from archfront.pruning.architecture import unpruned_arch
from archfront.pruning.conversion import feature_extractor
from archfront.pruning.depthwise import FrozenDepthwise
from archfront.pruning.folded import FoldedLayer
from archfront.pruning.strategy import PruningSearch
from archfront.pruning.timed import choice, schedule, strategy
from archfront.pruning.timed.adaptation import Adaptation
from archfront.pruning.timed.budget import WARMUP, Allowance
from archfront.pruning.timed.examples import BATCH_SIZE, Examples, Phase, SoftLabels
from archfront.pruning.timed.self_training import self_trained_head
from archfront.pruning.timed.space import Adapted, one_size_smaller
from archfront.pruning.timed.strategy import TimedSearch
from archfront.pruning.timed.trainer import Trainer
from archfront.pruning.whitening import WhitenedConv
from archfront.store.run import StoredRun
from archfront.training.ridge import Labelled
from archfront.winners.run_data import fitting_data
from archfront.winners.trained import source_in_run

CLASSES = ["red", "green", "blue"]
TINY = {"space": "timm:test_efficientnet", "resolution": 64, "population": 4, "objectives": "top1,macs", "winners": 2}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for part, count in (("train", 16), ("test", 5)):
        write_images(folder / part, CLASSES, count, seed=count)
    return folder


@pytest.fixture(scope="module")
def timed(tmp_path_factory, photos, tiny_checkpoint):
    out = tmp_path_factory.mktemp("timed") / "run"
    return archfront.search(**TINY, weights=tiny_checkpoint, data=photos, time="50s", out=out)


def work(run):
    return tomllib.loads((run.folder / "settings.toml").read_text())["work"]


def weights(run):
    return {file.name: file.read_bytes() for file in (run.folder / "winners").glob("*.onnx")}


@pytest.mark.parametrize(("text", "seconds"), [("25m", 1500), ("90s", 90), ("1h30m", 5400), ("1.5H", 5400), (600, 600)])
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "soon"}, "not a duration"),
        ({"time": "0m"}, "greater than 0"),
        ({"time": "5m", "epochs": 2}, "--epochs does not go with --time"),
        ({"time": "5m", "winners": 0}, "--winners 0 does not go with --time"),
        ({"teacher": "timm:resnet18"}, "so give that too"),
        ({"teacher": "resnet18", "unlabelled": "."}, "not timm:NAME"),
        ({"unlabelled": "nowhere"}, "not a folder"),
        ({"unlabelled": "."}, "holds no images"),
        ({"time": "5m", "space": "nb201", "resolution": None, "weights": None}, "--time is for a search of"),
    ],
)
def test_what_cannot_be_timed_is_refused_and_leaves_nothing(options, message, photos, tiny_checkpoint):
    with pytest.raises(InputError, match=message):
        archfront.search(**TINY | {"weights": tiny_checkpoint} | options, data=photos, out="run")
    assert not Path("run").exists()


def test_a_run_without_a_time_budget_cannot_be_given_one():
    run = archfront.search(space="nb201", objectives="avg_deg,macs", budget=20, winners=0)
    with pytest.raises(InputError, match="had no time budget"):
        archfront.resume(run, time="5m")


def test_soft_labels_keep_the_likeliest_classes_and_spread_the_rest():
    probabilities = torch.randn(5, 40, generator=torch.Generator().manual_seed(0)).mul(3).softmax(dim=1)
    dense = SoftLabels.of(probabilities).dense(40).cpu()
    assert dense.sum(dim=1) == pytest.approx(1, abs=1e-5)
    assert torch.equal(dense.topk(16).values, probabilities.topk(16).values)
    for classes in (3, 40):
        labels = np.array([2, 0, classes - 1])
        assert torch.equal(SoftLabels.certain(labels, classes).dense(classes).cpu(), torch.eye(classes)[labels])


def test_an_epoch_has_each_example_once_with_its_own_label(photos):
    images = load_data(photos).train.take(np.arange(48))
    examples = Examples(images, SoftLabels.certain(images.labels, 3), 3, 64, frozenset(), seed=0)
    rows = np.concatenate([examples.batch(0, update) for update in range(3)])
    assert np.bincount(rows).tolist() == [3 * BATCH_SIZE // 48] * 48
    assert examples.batch(0, 1).tolist() == rows[BATCH_SIZE : 2 * BATCH_SIZE].tolist()
    folders = [Path(file).parent.name for file in examples.images.images.sources]
    assert [sorted(CLASSES)[label] for label in examples.labels.dense(3).argmax(dim=1)] == folders


def test_the_disk_cache_is_bounded_and_leaves_no_file(monkeypatch, tmp_path):
    monkeypatch.setenv("ARCHFRONT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(disk_cache, "MAX_BYTES", 100)
    cache, arrays = disk_cache.DiskCache(), np.arange(144, dtype=np.uint8).reshape(3, 4, 4, 3)
    for number, pixels in enumerate(arrays):
        cache.put(number, pixels)
    assert np.array_equal([cache.get(1), cache.get(0)], arrays[[1, 0]])
    assert cache.get(2) is None
    assert not any((tmp_path / "cache").iterdir())


@pytest.mark.parametrize(("kernel", "side"), [(1, 6), (3, 6), (1, 1)])
def test_whitened_steps_fit_a_convolution_to_correlated_inputs(kernel, side):
    generator = torch.Generator().manual_seed(0)
    x = 3 + torch.randn(64, 4, side, side, generator=generator).cumsum(dim=1) * torch.logspace(-1, 1, 4)[:, None, None]
    start, wanted = torch.randn(2, 5, 4, kernel, kernel, generator=generator)
    tensors, target = (start.requires_grad_(), torch.zeros(5, requires_grad=True)), functional.conv2d(x, wanted)
    with torch.no_grad():
        convolution = WhitenedConv(FoldedLayer(Conv(5, kernel), tensors), x, target)
    optimizer, losses = torch.optim.Adam([convolution.delta], 0.1), []
    for _ in range(150):
        (loss := functional.mse_loss(functional.conv2d(x, *tensors), target)).backward()
        losses.append(loss.item())
        with torch.no_grad():
            convolution.whiten_gradient()
            optimizer.step()
            convolution.apply_delta()
    assert min(losses) < 0.01 * losses[0]


@pytest.mark.parametrize("is_transposed", [False, True])
def test_an_update_moves_the_head_against_its_gradient(is_transposed, photos, tiny_checkpoint):
    """Ridge regression gives a head either layout in memory, by whether it has more images than features."""
    model, data = "test_efficientnet", load_data(str(photos))
    space = SimpleNamespace(unpruned=unpruned_arch(model, Shape(3, 64, 64)), models=(model,))
    adaptation = Adaptation(space, data, str(tiny_checkpoint), Path("run"))
    start, examples = adaptation._untrained(space.unpruned), adaptation.examples
    weight = torch.zeros_like(start.head.weight, memory_format=torch.contiguous_format)
    head = start.head._replace(weight=weight.T.contiguous().T if is_transposed else weight)
    preprocessing = adaptation.session.preprocessing(space.unpruned)
    with torch.no_grad():
        trainer = Trainer(start._replace(head=head), examples, [preprocessing], None)
    trainer.update(0, 0, 1, Phase(preprocessing))
    features = adaptation._features(start.arch, feature_extractor(*start[:2]), examples.images)
    scores = trainer.head._replace(bias=0)(features)
    assert (scores.argmax(dim=1) == examples.images.labels(len(examples))).float().mean() > 0.9


@pytest.mark.parametrize(("after", "updates"), [(78, WARMUP), (50, 0), (np.nan, 0)])
def test_training_is_undone_only_if_it_clearly_did_harm(after, updates, photos, tiny_checkpoint):
    space = Adapted(models=("test_efficientnet",), resolutions=(64,))
    adaptation = Adaptation(space, load_data(str(photos)), str(tiny_checkpoint), Path("run"))
    adaptation._held_out_top1 = lambda network: after if network.updates else 80
    adaptation.train(space.unpruned, (Round(time=60),), Allowance(WARMUP), "Adapting")
    assert adaptation.trained(space.unpruned, 0).updates == updates


def test_training_that_diverged_is_undone(photos, tiny_checkpoint, monkeypatch):
    space = Adapted(models=("test_efficientnet",), resolutions=(64,))
    adaptation = Adaptation(space, load_data(str(photos)), str(tiny_checkpoint), Path("run"))
    monkeypatch.setattr(Trainer, "update", lambda trainer, *_: trainer.head.bias.data.fill_(np.nan))
    adaptation.train(space.unpruned, (Round(time=60),), Allowance(WARMUP), "Adapting")
    assert adaptation.trained(space.unpruned, 0).head.bias.isfinite().all()


def test_an_even_set_favours_no_class_when_a_large_object_is_held_out(photos, tiny_checkpoint):
    space, data = Adapted(models=("test_efficientnet",), resolutions=(64,)), load_data(str(photos))
    groups = np.arange(len(data.train))
    groups[:16], groups[2:14] = 0, 1
    data = replace(data, training=replace(data.train, groups=groups))
    adaptation = Adaptation(space, data, str(tiny_checkpoint), Path("run"))
    assert np.bincount(adaptation.held_out.images.labels).tolist() == [12, 3, 3]
    assert adaptation.finished(adaptation._untrained(space.unpruned)).offsets == [0, 0, 0]


@pytest.mark.parametrize("sides", [(2, 2), (7, 10), (8, 9)])
@pytest.mark.parametrize(("kernel", "stride", "dilation"), [(3, 1, 1), (5, 1, 1), (3, 2, 1), (5, 2, 1), (3, 1, 2)])
def test_a_frozen_depthwise_layer_passes_back_the_gradient_that_torch_does(kernel, stride, dilation, sides):
    generator, padding = torch.Generator().manual_seed(0), (dilation * (kernel // 2),) * 2
    x, weight, bias = (
        torch.randn(*shape, generator=generator) for shape in ((2, 4, *sides), (4, 1, kernel, kernel), [4])
    )
    ours = FrozenDepthwise.apply(x.requires_grad_(), weight, bias, stride, padding, dilation)
    theirs = functional.conv2d(x, weight, bias, stride, padding, dilation, groups=4)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (ours, theirs)))


@pytest.mark.parametrize(("sides", "smaller"), [((160, 160), (128, 128)), ((224, 48), (160, 48)), ((72, 64), (64, 64))])
def test_one_size_smaller(sides, smaller):
    assert one_size_smaller(Shape(3, *sides)) == Shape(3, *smaller)


@pytest.mark.parametrize(("passes", "cropped"), [(1, 0), (5, 70), (50, 85)])
def test_training_ends_on_whole_images_at_the_full_size_with_a_falling_rate(passes, cropped):
    sizes, calls = [Preprocessing(size=side, resize=side) for side in (64, 96)], []
    trainer = SimpleNamespace(examples=range(100 * BATCH_SIZE // passes))
    schedule.run_schedule(trainer, lambda *call: calls.append(call), sizes, Allowance(100), Path("none"), "")
    numbers, rates, phases = zip(*calls, strict=True)
    assert numbers == tuple(range(100))
    assert [each.preprocessing.size for each in phases] == [64] * 75 + [96] * 25
    assert [number for number in numbers if phases[number].is_regularised] == list(range(WARMUP, cropped))
    assert np.sign(np.diff(rates)).tolist() == [1] * WARMUP + [-1] * (99 - WARMUP)


def test_a_long_training_takes_smaller_steps():
    def peak(updates):
        rates, trainer, sizes = [], SimpleNamespace(examples=range(64)), [Preprocessing(size=64, resize=64)]
        schedule.run_schedule(trainer, lambda *call: rates.append(call[1]), sizes, Allowance(updates), Path("none"), "")
        return rates[WARMUP]

    assert [peak(updates) for updates in (150, 600, 2400)] == pytest.approx([1, 1, 0.5], abs=0.01)


@pytest.mark.parametrize("common", [300, 540])
def test_self_training_gains_from_unlabelled_images_whatever_the_classes_shares(common):
    generator = torch.Generator().manual_seed(0)
    labels = torch.tensor([0, 1] * 4 + [0] * common + [1] * (600 - common))
    telling = torch.randn(608, 40, generator=generator) + 0.7 * labels[:, None]
    features, known = (
        [telling, torch.randn(608, 400, generator=generator)],
        Labelled(labels[:8], torch.arange(8), torch.ones(2)),
    )

    def accuracy(count):
        head = self_trained_head([part[:count] for part in features], (2 / 3, 1 / 3), known)
        return (head(torch.cat(features, dim=1)).argmax(dim=1) == labels)[8:].float().mean()

    assert accuracy(608) > accuracy(8) + 0.01


def test_repeated_shots_do_not_make_the_teacher_sure_of_noise():
    generator, objects = torch.Generator().manual_seed(0), torch.arange(60).repeat_interleave(3)
    shots = torch.randn(60, 200, generator=generator)[objects] + 0.01 * torch.randn(180, 200, generator=generator)
    head = self_trained_head([shots], [1], Labelled(objects % 2, objects, torch.ones(2)))
    assert head(torch.randn(100, 200, generator=generator)).softmax(dim=1).amax(dim=1).mean() < 0.7


def test_unlabelled_copies_of_the_data_set_are_found_in_any_form():
    rng = np.random.default_rng(0)

    def save(name):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        image = Image.fromarray(rng.integers(256, size=(4, 4, 3), dtype=np.uint8)).resize((32, 32))
        image.save(name)
        return image

    images = [save(f"set/{split}/{name}/{n}.png") for split in ("test", "train") for name in "ab" for n in range(6)]
    for number in range(5):
        save(f"more/new/{number}.png")
    shutil.copy("set/train/a/0.png", "more/train.png")
    shutil.copy("set/test/a/0.png", "more/test.png")
    images[1].resize((50, 50)).save("more/resized.jpg")
    ImageOps.mirror(images[2]).save("more/mirrored.png")
    data = load_data("set")
    found = new_photos(unlabelled_files("more"), data)
    assert len(found) == 7
    assert {Path(file).name for file in found.sources[repeats_test(found, data)]} == {"resized.jpg", "mirrored.png"}


@pytest.mark.slow
def test_timed_winners_predict_what_is_reported_beside_the_adapted_model(timed, photos):
    (first,) = work(timed)
    baselines = read(timed.folder / "baselines.csv")
    assert baselines.tuned.tolist() == [True]
    assert first["time"] == 50
    assert first["updates"][baselines.arch[0]] >= 40
    assert set(first["updates"]) == {baselines.arch[0], *timed.winners.arch}
    assert "The adapted model saw each image" in (timed.folder / "report.html").read_text()
    for winner in timed.winners.itertuples():
        table = archfront.predict(timed.folder / winner.file, photos / "test")
        assert 100 * np.mean([Path(file).parent.name for file in table.file] == table["class"]) == winner.top1 > 70


@pytest.mark.slow
@pytest.mark.parametrize(("lead", "is_first"), [(2, True), (30, False)])
def test_the_adapted_model_is_the_first_winner_unless_it_is_clearly_beaten(lead, is_first, timed):
    run = StoredRun(timed.folder)
    search, top1 = TimedSearch(run.space()), run.trials.values[:, run.names.index("top1")]
    adapted, smallest = run.row_of[search.space.unpruned.text], timed.trials.macs.argmin()
    top1[:] = 10
    top1[[adapted, smallest]] = 60, 60 + lead
    assert search.pick(run, run.feasible, 2) == ([adapted, smallest] if is_first else [smallest])


@pytest.mark.slow
def test_the_second_winner_costs_clearly_less_than_the_adapted_model(timed):
    run = StoredRun(timed.folder)
    search, (top1, macs) = (
        TimedSearch(run.space()),
        (run.trials.values[:, run.names.index(x)] for x in ("top1", "macs")),
    )
    adapted = run.row_of[search.space.unpruned.text]
    near, far = [row for row in range(3) if row != adapted][:2]
    top1[:] = 10
    top1[[adapted, near, far]], macs[[near, far]] = (60, 59, 58), macs[adapted] / np.array([1.5, 1.7])
    assert search.pick(run, run.feasible, 2) == [adapted, far]


@pytest.mark.parametrize(("lead", "second"), [(1, "smaller"), (10, "pruned")])
def test_the_adapted_model_at_its_smaller_size_is_second_unless_it_is_clearly_beaten(lead, second, monkeypatch):
    search = TimedSearch(Adapted(models=("test_efficientnet",), resolutions=(160, 224)))
    model, names = search.space.unpruned, ["adapted", "smaller", "pruned"]
    values = np.array([[99, 4], [85, 2], [85 + lead, 2.2]])
    run = SimpleNamespace(
        trials=SimpleNamespace(values=values),
        plan=SimpleNamespace(columns=[SimpleNamespace(objects=100)]),
        row_of={model.text: 0, model.at(Shape(3, 160, 160)).text: 1},
    )
    monkeypatch.setattr(strategy, "quality_column", lambda _: 0)
    monkeypatch.setattr(strategy, "cost_column", lambda _: 1)
    monkeypatch.setattr(PruningSearch, "pick", lambda _, run, rows, count: rows[np.argsort(-values[rows, 0])][:count])
    assert [names[row] for row in search.pick(run, np.arange(3), 2)] == ["adapted", second]


@pytest.mark.slow
def test_its_settings_repeat_a_run_exactly_through_an_interruption(timed, monkeypatch):
    update, calls = Trainer.update, []

    def interrupted(*arguments):
        calls.append(arguments)
        if len(calls) == 30:
            raise KeyboardInterrupt
        update(*arguments)

    monkeypatch.setattr(schedule, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(Trainer, "update", interrupted)
    with pytest.raises(KeyboardInterrupt):
        archfront.search(settings=timed.folder / "settings.toml", out="again")
    monkeypatch.setattr(schedule, "CHECKPOINT_SECONDS", 20)
    again = archfront.resume("again")
    assert len(calls) == 1 + sum(work(timed)[0]["updates"].values())
    assert work(again) == work(timed)
    assert again.trials.equals(timed.trials)
    assert weights(again) == weights(timed)


@pytest.mark.slow
def test_a_longer_time_adds_a_round_and_keeps_what_the_user_trained(timed):
    shutil.copytree(timed.folder, "run")
    with pytest.raises(InputError, match="already given 50s"):
        archfront.resume("run", time="30s")
    archfront.train("run", winner=1, epochs=1, batch_size=16, learning_rate=1e-5, replace=True)
    before = weights(archfront.report("run"))
    longer = archfront.resume("run", time=timed.summary["seconds"] + 50)
    first, second = work(longer)
    assert first == work(timed)[0]
    assert sum(second["updates"].values()) >= 40
    assert longer.trials.equals(timed.trials)
    assert weights(longer)["winner-1.onnx"] == before["winner-1.onnx"]
    assert longer.summary["seconds"] > timed.summary["seconds"]


@pytest.mark.slow
def test_a_network_that_was_no_winner_is_pruned_from_the_adapted_model(timed):
    shutil.copytree(timed.folder, "run")
    other = next(arch for arch in timed.trials.arch if arch not in work(timed)[0]["updates"])
    run = StoredRun(Path("run"))
    space, data = run.space(), fitting_data(run, TrainingOptions())
    genes = space.parse_all([other])
    (finished,) = source_in_run(run, space, genes, data, run.config.weights).finished(genes, None)
    assert finished.origin.startswith("distilled")
    assert finished.accuracy.top1 > 70


@pytest.mark.parametrize(("options", "seconds"), [({}, 480), ({"budget": 30}, None), ({"epochs": 1}, None)])
def test_many_images_get_a_time_budget_unless_the_work_is_given(options, seconds, photos, tiny_checkpoint, monkeypatch):
    def stop(run, *_):
        raise KeyboardInterrupt(run.config.time)

    monkeypatch.setattr(choice, "MANY_IMAGES", 40)
    monkeypatch.setattr("archfront.runs.driver.strategy_of", stop)
    with pytest.raises(KeyboardInterrupt) as stopped:
        archfront.search(**TINY, **options, weights=tiny_checkpoint, data=photos)
    assert stopped.value.args == (seconds,)


@pytest.mark.slow
def test_a_teacher_labels_new_photos_and_leaves_out_strangers(photos, tiny_checkpoint):
    write_images(Path("more"), CLASSES, 10, seed=99)
    shutil.copytree(photos / "test", "more/test")
    for number in range(8):
        Image.fromarray(np.uint8(255 * (np.indices((32, 32))[number % 2] // (2 + number) % 2))).save(
            f"more/{number}.png"
        )
    Path("more/empty.jpg").touch()
    options = {"unlabelled": "more", "teacher": "timm:mobilenetv3_small_100", "time": "30s"}
    run = archfront.search(**TINY, **options, weights=tiny_checkpoint, data=photos)
    used = torch.load(run.folder / "checkpoints/teacher.pt")
    folders = [Path(file).parent.relative_to(Path("more").absolute()).as_posix() for file in used["files"]]
    assert set(folders) <= set(CLASSES)
    assert run.summary["teacher"]["used"] == len(folders) > 20
    assert np.mean(np.array(sorted(CLASSES))[used["labels"][0][:, 0]] == folders) > 0.7
    is_ceiling = run.summary["teacher"]["top1"] >= run.winners.top1.max()
    assert ("about their ceiling" if is_ceiling else "a stronger --teacher") in (run.folder / "report.html").read_text()
    # The same seed gives the same 30 images, of which those that the winners learnt from are no test.
    labelled = write_images(Path("labelled"), CLASSES, 10, seed=99)
    Image.new("RGB", (32, 32), "red").save("labelled/red/new.png")
    scored = archfront.evaluate(run.folder / run.winners.file[0], data=labelled, group="none")
    assert scored.images[0] == 31 - len(folders)
