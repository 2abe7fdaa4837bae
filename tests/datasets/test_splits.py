import os
import shutil
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from support import write_images

from archfront import InputError
from archfront.datasets.sources import load_data
from archfront.datasets.splitting import draw_test_set
from archfront.migrations.images import reader_for


def test_the_shuffled_rule_is_that_of_stored_runs():
    write_images(Path("set"), ["b", "a", "@eaDir"], 11)
    write_images(Path("set/a"), ["deep"], 2, seed=1)
    Path("set/b/empty.jpg").touch()
    Path("set/b/new.jfif").touch()
    data = load_data("set", 3, read=reader_for("shuffled"))
    assert data.classes == ["@eaDir", "a", "b"]
    assert " ".join(data.test.names()) == "@eaDir/6.png @eaDir/8.png a/3.png a/4.png a/6.png b/10.png b/4.png"
    assert " ".join(data.search_split[1].names()) == "@eaDir/7.png a/7.png b/7.png"
    assert " ".join(data.train.names()[9:]) == (
        "a/0.png a/1.png a/10.png a/2.png a/5.png a/7.png a/8.png a/9.png a/deep/0.png a/deep/1.png "
        "b/0.png b/1.png b/2.png b/3.png b/5.png b/6.png b/7.png b/8.png b/9.png"
    )


@pytest.mark.parametrize("rule", ["by-content", "by-name", "shuffled"])
def test_digits_keep_their_split(rule):
    data = load_data("digits", 1, read=reader_for(rule))
    assert (data.test.sources.sum(), data.search_split[1].sources.sum()) == (1783265, 709822)
    assert len({*data.train.names(), *data.test.names()}) == 1797
    assert data.search_fingerprint != load_data("digits", 2, read=reader_for(rule)).search_fingerprint


def test_the_by_name_rule_is_pinned():
    data = load_data(write_images(Path("set"), "ab", 10), 3)
    assert " ".join(data.test.names()) == "a/0.png a/6.png b/0.png b/5.png"
    assert " ".join(data.search_split[1].names()) == "a/9.png b/2.png"


def test_removing_a_file_moves_no_other():
    folder = write_images(Path("set"), "abc", 8)
    tested = set(load_data(folder).test.names())
    for file in sorted(folder.rglob("*.png")):
        file.rename("aside")
        assert set(load_data(folder).test.names()) == tested - {file.relative_to(folder).as_posix()}
        Path("aside").rename(file)


@pytest.mark.parametrize("seed", range(3))
def test_six_photos_a_class(seed):
    labels = np.repeat(np.arange(300), 6)
    rng = np.random.default_rng(seed)
    is_test = draw_test_set([f"{label}/{rng.bytes(6).hex()}.jpg" for label in labels], labels, seed)
    assert is_test.mean() == pytest.approx(0.2, abs=0.03)
    assert np.bincount(labels[~is_test], minlength=300).min() >= 2


def test_the_smallest_folders():
    data = load_data(write_images(Path("three"), "ab", 3))
    assert len(data.test) >= 1 and [len(set(part.labels)) for part in data.search_split] == [2, 2]
    with pytest.raises(InputError, match="too few images"):
        load_data(write_images(Path("two"), "ab", 2))


def test_the_fingerprint_follows_images_and_not_their_place_or_age():
    before = load_data(write_images(Path("set"), "ab", 6, size=128))
    shutil.copytree("set", "wrapper/moved")
    os.utime("wrapper/moved/a/0.png", (0, 0))
    moved = load_data("wrapper")
    assert (moved.search_fingerprint, moved.test.names()) == (before.search_fingerprint, before.test.names())
    name = before.train.name(0)
    shutil.copy("set/b/0.png", Path("wrapper/moved", name))
    Path("set", name).rename("set/a/other.png")
    assert (
        len({before.search_fingerprint, load_data("wrapper").search_fingerprint, load_data("set").search_fingerprint})
        == 3
    )


def test_the_seed_changes_the_test_images_of_files_without_numbers():
    names, labels = ["".join(letters) for letters in permutations("abcde")], np.zeros(120, dtype=np.int64)
    first, second = (draw_test_set(names, labels, seed) for seed in (0, 1))
    assert (first & second).sum() < first.sum() / 2
