"""A stored run, as everything after the search sees it. Opening one runs no code of its choosing."""

import json
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from archfront.common.errors import InputError
from archfront.common.files import Document, digest, validated, write_file
from archfront.common.folders import shell_path
from archfront.common.plugins import trusting_only
from archfront.common.staging import Staging
from archfront.datasets.history import NO_HISTORY
from archfront.datasets.images import SPLIT_RULE, Data
from archfront.evolution.arrays import Indexes, Values
from archfront.evolution.goal import Goal
from archfront.evolution.hypervolume import Hypervolume, hypervolume
from archfront.evolution.pareto import non_dominated
from archfront.problem.from_settings import space_of
from archfront.problem.problem import goal_of
from archfront.problem.scale import on_scale
from archfront.problem.settings import Settings
from archfront.spaces.space import Space
from archfront.store.database import Store, Trials, sole_writer
from archfront.store.records import Changes, Plan, Results, Trained
from archfront.store.trial_records import Handouts, Start

SETTINGS_HEAD = "# archfront search --settings settings.toml\n"


class StoredRun:
    def __init__(self, folder: Path) -> None:
        self.folder, self.store = folder, Store(folder)
        self._damaged = f"the store {self.store.path} is damaged: "
        stored = self._toml("settings")
        self.later_settings = [name for name in stored if name not in Settings.model_fields]
        """Those that a later release added. The run can be read without them, but not continued."""
        known = {name: value for name, value in stored.items() if name not in self.later_settings}
        self.settings = validated(Settings, known, self._damaged)
        self.results = self._read("results", Results) or Results()
        self.stored_plan = self._read("plan", Plan)
        has_used_images = self.settings.data or self.results.trained or any(folder.glob("checkpoints/*"))
        if self.stored_plan and not has_used_images:
            # It has no split to keep.
            self.stored_plan.split_rule, self.results.history = SPLIT_RULE, NO_HISTORY
        self.start = self._read("start", Start) or Start()
        self.handouts = self._read("handouts", Handouts)
        """None, unless the run is a study."""
        self._changes = (self._read("changes", Changes) or Changes()).count
        self._change: Staging | None = None
        self._outdated: list[Path] = []

    def _toml(self, name: str) -> dict[str, Any]:
        try:
            return tomllib.loads(self.store.document(name) or "")
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{self._damaged}{error}") from error

    def refuse_later_settings(self) -> None:
        if self.later_settings:
            raise InputError(f"the run has the setting {self.later_settings[0]} of a later release: upgrade archfront")

    def asked_settings(self) -> Settings:
        """A study's, as they were given before its open choices were made."""
        self.refuse_later_settings()
        return validated(Settings, self._toml("asked settings"), self._damaged)

    def _read(self, name: str, model: type[Document]) -> Document | None:
        try:
            text = self.store.document(name)
            return validated(model, json.loads(text), self._damaged) if text else None
        except json.JSONDecodeError as error:
            raise InputError(f"{self._damaged}{error}") from error

    def save(self, trials: Trials | None = None) -> None:
        """Within `changing`, the results wait for its end."""
        if trials or not self._change:
            self.store.write({"results": self.results.model_dump_json()}, trials)

    def save_study(self, trial: Trials | None = None) -> None:
        assert self.handouts
        documents = {"handouts": self.handouts, "results": self.results} | ({"plan": self.plan} if trial else {})
        self.store.write({name: document.model_dump_json() for name, document in documents.items()}, trial)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """The results, and the files written to `output`, change together when the block ends, or not at all.

        The old files leave, the store commits, and the new files come. `mend` completes or undoes what a kill cut off.
        """
        if self._change:
            yield
            return
        self._change, self._outdated = self._staging(self._changes + 1), []
        try:
            with self._change.naming_final_places():
                yield
            self._change.withdraw(self._outdated)
            changes = Changes(count=self._changes + 1)
            documents = {"results": self.results, "changes": changes, "plan": self.plan}
            self.store.write({name: document.model_dump_json() for name, document in documents.items()})
        finally:
            self._change = None
            self.mend()

    def mend(self) -> None:
        """For the sole writer: bring the files to the last change that the store committed."""
        self._changes = (self._read("changes", Changes) or Changes()).count
        committed, cut_off = self._staging(self._changes), self._staging(self._changes + 1)
        committed.install()
        committed.discard()
        cut_off.undo()
        cut_off.discard()

    def _staging(self, change: int) -> Staging:
        return Staging(self.folder, self.folder / f".change-{change}")

    def output(self, name: str | Path) -> Path:
        """Where to write a file that follows from the results."""
        return (self._change.new if self._change else self.folder) / name

    def remove(self, path: Path) -> None:
        """Within `changing`, it goes with the change."""
        if self._change:
            self._outdated.append(path.relative_to(self.folder))
        else:
            path.unlink(missing_ok=True)

    def begin(self, settings: Settings) -> None:
        """Only now, with nothing left to refuse, does a larger budget make a finished run unfinished."""
        self.results.finished = False
        self._store_settings(settings)

    def move_data(self, old: str, new: str) -> None:
        """Record that a folder of images is now in another place."""
        for trained in self.results.trained.values():
            trained.data = new if trained.data == old else trained.data
            trained.training_data = new if trained.training_data == old else trained.training_data
        self._store_settings(self.settings.changed(data=new) if self.settings.data == old else self.settings)

    def _store_settings(self, settings: Settings) -> None:
        self.settings = settings
        self.store.write({"settings": settings.toml(), "results": self.results.model_dump_json()})
        path = self.folder / "settings.toml"
        if not path.exists() or path.read_bytes().startswith(SETTINGS_HEAD.encode()):
            write_file(path, SETTINGS_HEAD + settings.toml())

    def command(self, name: str) -> str:
        return f"archfront {name} {shell_path(self.folder)}"

    @property
    def plan(self) -> Plan:
        if not self.stored_plan:
            raise self._unbegun()
        return self.stored_plan

    @cached_property
    def trials(self) -> Trials:
        trials = self.store.trials(len(self.plan.columns)).latest()
        if not trials.archs and not self.handouts:
            raise self._unbegun()
        return trials

    def require_trials(self) -> None:
        """Only a study can be read without any."""
        if not self.trials.archs:
            raise self._unbegun()

    def _unbegun(self) -> InputError:
        if self.handouts:
            pending = len(self.handouts.pending)
            return InputError(f"the study has been told nothing yet ({pending} pending); archfront.Study tells it")
        return InputError(f"the run has evaluated nothing yet; continue it with `{self.command('resume')}`")

    @cached_property
    def row_of(self) -> dict[str, int]:
        return {arch: row for row, arch in enumerate(self.trials.archs)}

    @property
    def names(self) -> list[str]:
        return [about.name for about in self.plan.columns]

    @cached_property
    def goal(self) -> Goal:
        return goal_of(self.plan.columns, self.settings.objectives or (), self.settings)

    @cached_property
    def feasible(self) -> Indexes:
        return np.flatnonzero(self.goal.violation(self.trials.values) == 0)

    @cached_property
    def front(self) -> Indexes:
        """Rows of the trials, ordered by the objectives, the best first."""
        costs = self.goal.costs(self.trials.values[self.feasible])
        rows = non_dominated(costs)
        return self.feasible[rows[np.lexsort(costs[rows].T[::-1])]]

    @cached_property
    def hypervolume(self) -> Hypervolume:
        return hypervolume(on_scale(self.trials.values[self.front], self.goal, self.plan.scale))

    def figures(self, arch: str) -> dict[str, float]:
        """What the search knew of an architecture; nothing if it did not evaluate it."""
        row = self.row_of.get(arch)
        return {} if row is None else dict(zip(self.names, self.trials.values[row].tolist(), strict=True))

    def best_known(self) -> Values:
        """The trials' values, with measured latencies and file sizes in place of predicted ones."""
        values = self.trials.values.copy()
        for arch in self.results.timed.keys() & self.row_of.keys():
            for name, milliseconds in self.results.timed[arch].items():
                values[self.row_of[arch], self.names.index(name)] = milliseconds
        for arch, built in self.results.built.items():
            if built.file_bytes and arch in self.row_of:
                values[self.row_of[arch], self.names.index("flash")] = built.file_bytes
        return values

    @property
    def latencies(self) -> list[str]:
        return [name for name in self.names if name in self.plan.profiles]

    @property
    def keeps_classifiers(self) -> bool:
        """Whether its networks are cut from timm's models, and have those models' ImageNet classifiers."""
        return self.plan.is_of_cuts and bool(self.settings.imagenet)

    def was_searched_on(self, data: Data) -> bool:
        """Tell whether the search read these very images. Version 1 knows them only by their folder."""
        if not self.plan.images:
            return data.name == self.settings.data
        return self.plan.images in (data.search_fingerprint, data.fingerprint)

    def shares_uncut_test(self, trained: Trained) -> bool:
        """Tell whether a network was scored on the images that the whole models were, in the same order."""
        if trained.test and self.results.uncut_test:
            return trained.test == self.results.uncut_test
        return trained.data == self.settings.data

    def weights_file(self, arch: str) -> Path:
        """To read. It is that of the results, even in the middle of a change."""
        places = self.output(""), self._staging(self._changes).new, self._staging(self._changes + 1).old
        files = (place / weights_name(arch) for place in places if place != self.folder)
        return next(filter(Path.exists, files), self.folder / weights_name(arch))

    def space(self, trusted: Collection[Any] = ()) -> Space:
        with trusting_only(trusted):
            return space_of(self.settings, self.plan.classes, small_images=self.plan.small_images)


def weights_name(arch: str) -> str:
    return f"weights/{digest(arch)}.safetensors"


@contextmanager
def writing(folder: Path) -> Iterator[StoredRun]:
    with sole_writer(folder, waits=bool(Store(folder).document("handouts"))):
        run = StoredRun(folder)
        run.store.clear_journal()
        run.mend()
        yield run
