import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from support import process, read, write_images

import archfront
from archfront import InputError

TINY = {"space": "timm:test_efficientnet", "resolution": [64, 72], "population": 4, "epochs": 1}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for part, count in (("train", 12), ("test", 5)):
        write_images(folder / part, ["red", "green", "blue", "rose"], count, seed=count)
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory, photos, tiny_checkpoint):
    out = tmp_path_factory.mktemp("pretrained") / "run"
    return archfront.search(**TINY, weights=tiny_checkpoint, data=photos, iterations=1, winners=2, out=out)


@pytest.fixture(scope="module")
def untimed(tmp_path_factory, photos, tiny_checkpoint):
    """Return a search to compare others with. It has no latency, which differs between runs on a busy machine."""
    options = {"objectives": "top1,macs", "iterations": 1, "winners": 0, "out": tmp_path_factory.mktemp("untimed")}
    return archfront.search(**TINY, weights=tiny_checkpoint, data=photos, **options)


def predicted_top1(model, folder):
    table = archfront.predict(model, folder)
    return 100 * np.mean([Path(file).parent.name for file in table.file] == table["class"])


def test_winners_are_trained_and_predict_what_is_reported(run, photos):
    assert run.trials.columns.tolist() == ["arch", "top1", "latency"]
    assert (run.winners.top1 > 50).all()
    for winner in run.winners.itertuples():
        assert predicted_top1(run.folder / winner.file, photos / "test") == pytest.approx(winner.top1)


def test_the_unpruned_models_are_scored_as_baselines(run):
    baselines = read(run.folder / "baselines.csv")
    assert baselines[["resolution", "tuned"]].values.tolist() == [[64, False], [64, True], [72, False], [72, True]]
    assert (baselines.latency_measured > 0).all()
    assert run.trials.arch[:2].tolist() == baselines.arch[::2].tolist()
    assert "test images" in run.summary["verdict"]


@pytest.mark.slow
def test_other_test_images_change_no_choice_and_a_resume_equals_an_uninterrupted_run(untimed, photos, tiny_checkpoint):
    shutil.copytree(photos / "train", "other/train")
    write_images(Path("other/test"), ["blue", "rose", "red", "green"], 3)
    begun = archfront.search(**TINY, weights=tiny_checkpoint, data="other", objectives="top1,macs", budget=5, winners=0)
    assert archfront.resume(begun, budget=len(untimed.trials)).trials.equals(untimed.trials)
    next(Path("other/train").rglob("*.png")).unlink()
    with pytest.raises(InputError, match="have changed"):
        archfront.resume(begun, budget=500)


@pytest.mark.slow
def test_a_winner_trains_further_and_exports(run, photos):
    shutil.copytree(run.folder, "run")
    assert archfront.evaluate("run").top1.tolist() == run.winners.top1.tolist()
    trained = archfront.train("run", epochs=1, batch_size=16, learning_rate=1e-5)
    assert trained.top1[0] > 50
    assert predicted_top1(archfront.export("run", out="shipped").folder, photos / "test") == pytest.approx(
        trained.top1[0]
    )


@pytest.mark.slow
def test_workers_find_the_same_networks(untimed, photos, tiny_checkpoint):
    flags = f"--space {TINY['space']} --resolution 64,72 --population 4 --iterations 1 --winners 0 --workers 2"
    finished = process(f"search {flags} --objectives top1,macs --weights {tiny_checkpoint} --data {photos} --out ray")
    assert finished.returncode == 0, finished.stderr
    assert Path("ray/trials.csv").read_bytes() == (untimed.folder / "trials.csv").read_bytes()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"data": None}, "give --data"),
        ({"weights": "none"}, "leaves nothing to search"),
        ({"space": "pretrained"}, "the space must be timm:NAME"),
        ({"space": "timm:mobilenetv3_small_050"}, "not a checkpoint of timm's mobilenetv3_small_050"),
    ],
)
def test_what_cannot_be_searched_is_named(photos, tiny_checkpoint, options, cause):
    usual = {"space": TINY["space"], "data": photos, "weights": tiny_checkpoint if options.get("data", 1) else None}
    with pytest.raises(InputError, match=cause):
        archfront.search(**usual | options, out="run")
    assert not Path("run").exists()


@pytest.mark.slow
def test_real_weights_learn_real_photos(data):
    with tarfile.open(data / "flowers.tar.xz") as archive:
        archive.extractall(filter="data")
    options = {"resolution": 96, "iterations": 1, "population": 4, "winners": 2, "epochs": 1}
    result = archfront.search(space="timm:mobilenetv3_small_100", data="flowers", **options)
    assert result.winners.top1[0] > 78
    halved = archfront.score(
        "mobilenetv3_small_100@96:4,2,2,2,2,2,2,2,2:3d",
        space="timm:mobilenetv3_small_100",
        objectives="top1",
        data="flowers",
    )
    assert halved.top1[0] > 72


@pytest.mark.slow
@pytest.mark.parametrize(("channels", "resolution", "image"), [(1, "64x96", "64x96g"), (3, "80x64", "80x64")])
def test_grey_and_oblong_input_reach_every_file(photos, tiny_checkpoint, tmp_path, channels, resolution, image):
    options = TINY | {"resolution": resolution, "channels": channels, "weights": tiny_checkpoint, "data": photos}
    run = archfront.search(**options, budget=12, winners=1, out=tmp_path / "run")
    assert run.trials.arch.str.contains(f"@{image}:").all()
    assert set(run.baselines.resolution) == {resolution}
    assert archfront.score(run.trials.arch, objectives="macs,naswot").notna().all(axis=None)
    top1 = archfront.train(run, epochs=1, teacher="timm:mobilenetv3_small_100").top1[0]
    archfront.export(run, out=tmp_path / "export")
    card = json.loads((tmp_path / "export/card.json").read_text())
    assert card["input"]["shape"] == [1, channels, *map(int, resolution.split("x"))]
    assert predicted_top1(tmp_path / "export/model.onnx", photos / "test") == pytest.approx(top1)
    assert len(archfront.resume(run, budget=14).trials) == 14


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"space": "darts", "channels": 1}, "square colour"),
        ({"space": "ofa", "resolution": "128x160"}, "square colour"),
        ({"space": "pretrained", "resolution": "96x"}, "such as 96x128"),
        ({"space": "pretrained", "resolution": "24x128"}, "24x128, not from 32"),
        ({"space": "pretrained", "channels": 2}, "1 for grey"),
    ],
)
def test_an_input_that_a_space_cannot_take_is_refused(options, reason, tmp_path):
    with pytest.raises(InputError, match=reason):
        archfront.search(**options, out=tmp_path)


@pytest.mark.slow
def test_a_required_recall_is_part_of_the_shipped_file(cli, tiny_checkpoint):
    """The two classes look the same, so only the rule can find the rare one."""
    write_images(Path("set"), ["good"], 100)
    write_images(Path("set"), ["cracked"], 30, seed=1)
    flags = "--resolution 64 --objectives balanced_top1,macs --min recall:cracked=95 --budget 6 --winners 1 --out run"
    finished = cli("search --space timm:test_efficientnet --data set --weights", tiny_checkpoint, flags)
    assert "Always answering good scores" in finished.err
    assert "The recall of 95% asked for cracked is" in finished.err
    assert finished.table["recall:cracked_search"][0] >= 95
    cli("export run --format onnx --out shipped")
    table = archfront.predict("shipped", write_images(Path("new"), ["cracked"], 100, seed=2), all=True)
    assert (table["class"] == "cracked").mean() >= 0.85
    assert table["probability:cracked"].mean() < 0.5
    assert (table["probability:cracked"] + table["probability:good"]).tolist() == pytest.approx([1] * 100)
    assert "choose from cracked, good" in cli("search --space pretrained --data set --min recall:dent=9", status=2).err
