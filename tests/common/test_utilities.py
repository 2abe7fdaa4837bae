from pathlib import Path

import numpy as np
import pytest

from archfront.common.cache import cached_values
from archfront.common.cross_validation import out_of_fold_predictions
from archfront.common.staging import together


def test_no_row_is_predicted_by_a_model_that_was_fitted_on_it():
    values = np.arange(20.0)
    predicted = out_of_fold_predictions(lambda train, test: values[train].sum(), np.arange(20))
    assert predicted.tolist() == [190 - row - (row + 10) for row in range(10)] * 2


def test_only_valid_numbers_are_reused_from_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("ARCHFRONT_CACHE", str(tmp_path))
    cached_values("numbers", ["valid", "invalid"], lambda key: [1 if key == "valid" else -1])
    found = cached_values("numbers", ["valid", "invalid", "new"], lambda key: [2], lambda row: row[0] > 0)
    assert found == {"valid": [1], "invalid": [2], "new": [2]}


def test_a_failure_between_two_files_restores_the_old_ones(monkeypatch, tmp_path):
    folder, replace = tmp_path / "out", Path.replace
    folder.mkdir()
    (folder / "card.json").write_text("old")

    def fail_on_the_new_card(source, target):
        if source.parts[-2:] == ("new", "card.json"):
            raise OSError("the disk is full")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", fail_on_the_new_card)
    with pytest.raises(OSError, match="full"), together(folder) as staged:
        for name in ("model.onnx", "card.json"):
            (staged / name).write_text("new")
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"card.json": "old"}
