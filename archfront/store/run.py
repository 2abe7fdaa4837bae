"""A stored run, as everything after the search sees it. Opening one runs no code of its choosing."""

import json
import tomllib
from collections.abc import Collection, Iterator, Mapping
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
from archfront.datasets.images import Data
from archfront.datasets.reading import Reading
from archfront.datasets.sources import load_data
from archfront.evolution.arrays import Indexes, Values
from archfront.evolution.goal import Goal
from archfront.evolution.hypervolume import Hypervolume, hypervolume
from archfront.evolution.pareto import non_dominated
from archfront.migrations.images import is_same_test_set, reader_for, were_searched
from archfront.problem.config import RunConfig
from archfront.problem.options import RunOptions
from archfront.problem.problem import goal_of
from archfront.problem.resolve import space_of
from archfront.problem.scale import on_scale
from archfront.spaces.space import Space
from archfront.store.correction import corrected
from archfront.store.database import Store, Trials, sole_writer
from archfront.store.records import Changes, PendingTrials, Plan, Results, Trained, WarmStart

SETTINGS_HEAD = "# archfront search --settings settings.toml\n"


class StoredRun:
    """A run's folder: its options, plan, trials and results, and what follows from them.

    Open it with `writing` to change it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self.store = folder, Store(folder)
        self._documents = self.store.documents()
        self.stored_plan = self._read("plan", Plan)
        self.results = self._read("results", Results) or Results()
        self.start = self._read("start", WarmStart) or WarmStart()
        self.study = self._read("handouts", PendingTrials)
        """None, unless the run is driven by ask and tell."""
        stored = self._toml("settings")
        self.later_settings = [name for name in stored if name not in RunOptions.model_fields]
        """The settings that a later release added. The run can be read without them, but not continued."""
        known = {name: value for name, value in stored.items() if name not in self.later_settings}
        self.options: RunOptions = self._validated(RunConfig if self.stored_plan else RunOptions, known)
        """The options as they were given, until the run has a plan, and from then on its `config`."""
        self._committed = (self._read("changes", Changes) or Changes()).count
        self._staging: Staging | None = None
        self._outdated: list[Path] = []

    def _toml(self, name: str) -> dict[str, Any]:
        try:
            return tomllib.loads(self._documents.get(name, ""))
        except tomllib.TOMLDecodeError as error:
            raise self.store.damaged(error) from error

    def _read(self, name: str, model: type[Document]) -> Document | None:
        try:
            return self._validated(model, json.loads(self._documents[name])) if name in self._documents else None
        except json.JSONDecodeError as error:
            raise self.store.damaged(error) from error

    def _validated(self, model: type[Document], content: Any) -> Document:
        return validated(model, content, str(self.store.damaged("")))

    @property
    def config(self) -> RunConfig:
        """The run's complete options. Raises InputError if the search has not begun."""
        if not isinstance(self.options, RunConfig):
            raise self._not_begun()
        return self.options

    @property
    def plan(self) -> Plan:
        """The run's columns, scale and device profiles. Raises InputError if the search has not begun."""
        if not self.stored_plan:
            raise self._not_begun()
        return self.stored_plan

    def asked_options(self) -> RunOptions:
        """Return a study's options as they were given, before defaults were filled in."""
        self.refuse_later_settings()
        return self._validated(RunOptions, self._toml("asked settings"))

    def refuse_later_settings(self) -> None:
        """Raise InputError if the run has options that only a later release knows."""
        if self.later_settings:
            raise InputError(f"the run has the setting {self.later_settings[0]} of a later release: upgrade archfront")

    def _not_begun(self) -> InputError:
        if self.study:
            pending = len(self.study.pending)
            return InputError(f"the study has been told nothing yet ({pending} pending); archfront.Study tells it")
        return InputError(f"the run has evaluated nothing yet; continue it with `{self.command('resume')}`")

    def command(self, name: str) -> str:
        """Return the shell command that applies `name` to this run, for messages."""
        return f"archfront {name} {shell_path(self.folder)}"

    # Writing

    def save(self, trials: Trials | None = None) -> None:
        """Write `self.results` (winners, timings, scores) to the store, and append any new `trials`.

        Inside a `transaction`, a call without trials does nothing, since the results are written when it ends.
        """
        if trials or not self._staging:
            self.store.write({"results": self.results.model_dump_json()}, trials)

    def save_plan(self, config: RunConfig, plan: Plan, reused: Trials) -> None:
        """Store all that planning found, together with the trials that `--start-from` gave."""
        records = {"plan": plan, "results": self.results, "start": self.start}
        documents = {name: record.model_dump_json() for name, record in records.items()}
        self.store.write(documents | {"settings": config.toml()}, reused)
        self.options, self.stored_plan = config, plan

    def save_study(self, trial: Trials | None = None) -> None:
        """Store a study's pending trials, and append one that was told."""
        assert self.study
        records = {"handouts": self.study, "results": self.results} | ({"plan": self.plan} if trial else {})
        self.store.write({name: record.model_dump_json() for name, record in records.items()}, trial)

    def reopen(self) -> None:
        """Store the options, perhaps with a larger budget, and mark the run as unfinished."""
        self.results.finished = False
        self._save_options()

    def move_data(self, old: str, new: str) -> None:
        """Record that a folder of images is now in another place."""
        for trained in self.results.trained.values():
            trained.data = new if trained.data == old else trained.data
            trained.training_data = new if trained.training_data == old else trained.training_data
        if self.options.data == old:
            self.options = self.options.changed(data=new)
        self._save_options()

    def _save_options(self) -> None:
        self.store.write({"settings": self.options.toml(), "results": self.results.model_dump_json()})
        path = self.folder / "settings.toml"
        if not path.exists() or path.read_bytes().startswith(SETTINGS_HEAD.encode()):
            write_file(path, SETTINGS_HEAD + self.options.toml())

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Change the results, and the files written to `output`, together when the block ends, or not at all.

        The old files leave, the store commits, and the new files come. `recover` cleans up after a kill.
        """
        if self._staging:
            yield
            return
        self._staging, self._outdated = self._staging_of(self._committed + 1), []
        try:
            with self._staging.reporting_final_paths():
                yield
            self._staging.withdraw(self._outdated)
            records = {"results": self.results, "changes": Changes(count=self._committed + 1), "plan": self.plan}
            self.store.write({name: record.model_dump_json() for name, record in records.items()})
        finally:
            self._staging, self._documents = None, self.store.documents()
            self._committed = (self._read("changes", Changes) or Changes()).count
            self.recover()

    def recover(self) -> None:
        """Bring the files to the last transaction that the store committed. Only the holder of the lock may."""
        committed, interrupted = self._staging_of(self._committed), self._staging_of(self._committed + 1)
        committed.install()
        committed.discard()
        interrupted.undo()
        interrupted.discard()

    def _staging_of(self, transaction: int) -> Staging:
        return Staging(self.folder, self.folder / f".change-{transaction}")

    def output(self, name: str | Path) -> Path:
        """Return where to write a file that follows from the results."""
        return (self._staging.new if self._staging else self.folder) / name

    def remove(self, path: Path) -> None:
        """Delete a file: at once, or with the transaction that is under way."""
        if self._staging:
            self._outdated.append(path.relative_to(self.folder))
        else:
            path.unlink(missing_ok=True)

    # Trials

    @cached_property
    def trials(self) -> Trials:
        """The last evaluation of each architecture. Only a study can be read without any."""
        trials = self.store.trials(len(self.plan.columns)).latest()
        if not trials.archs and not self.study:
            raise self._not_begun()
        return trials

    def require_trials(self) -> None:
        """Raise InputError if the run has no trials yet."""
        if not self.trials.archs:
            raise self._not_begun()

    @cached_property
    def row_of(self) -> dict[str, int]:
        """The row of each architecture in `trials`."""
        return {arch: row for row, arch in enumerate(self.trials.archs)}

    @property
    def names(self) -> list[str]:
        """The names of the trials' columns: the objectives, and then whatever else is constrained."""
        return [info.name for info in self.plan.columns]

    @property
    def latencies(self) -> list[str]:
        """The names of the columns that a device profile predicts."""
        return [name for name in self.names if name in self.plan.profiles]

    @cached_property
    def goal(self) -> Goal:
        """The direction of each objective, and the constraints."""
        return goal_of(self.plan.columns, self.config.objectives, self.config)

    @cached_property
    def feasible(self) -> Indexes:
        """The rows of the trials that meet every constraint."""
        return np.flatnonzero(self.goal.violation(self.trials.values) == 0)

    @cached_property
    def front(self) -> Indexes:
        """The rows of the Pareto front, ordered by the objectives, the best first."""
        costs = self.goal.costs(self.trials.values[self.feasible])
        rows = non_dominated(costs)
        return self.feasible[rows[np.lexsort(costs[rows].T[::-1])]]

    @cached_property
    def hypervolume(self) -> Hypervolume:
        """The hypervolume of the front, on the run's scale."""
        return hypervolume(on_scale(self.trials.values[self.front], self.goal, self.plan.scale))

    def figures(self, arch: str) -> dict[str, float]:
        """Return an architecture's values in the search, by column; nothing if it was not evaluated."""
        row = self.row_of.get(arch)
        return {} if row is None else dict(zip(self.names, self.trials.values[row].tolist(), strict=True))

    def best_known(self) -> Values:
        """Return the trials' values with measured latencies and sizes, which also correct the predicted ones."""
        values, sizes = self.trials.values.copy(), {arch: built.sizes for arch, built in self.results.built.items()}
        for column, name in enumerate(self.names):
            known: Mapping[str, Mapping[str, float]] = self.results.timed if name in self.latencies else sizes
            rows = {self.row_of[arch]: own[name] for arch, own in known.items() if name in own and arch in self.row_of}
            if rows:
                values[:, column] = corrected(values[:, column], rows)
        return values

    # What the run refers to

    def space(self, trusted: Collection[Any] = ()) -> Space:
        """Make the run's space. One of the user's own is imported only if it is `trusted`."""
        with trusting_only(trusted):
            return space_of(self.config, self.plan.classes, small_images=self.plan.small_images)

    def load_images(self, source: str, *, imagenet: bool | None, reading: Reading, mirror: bool | None) -> Data:
        """Load a data set, split as this run splits, with no test image that the run has learnt from."""
        history, read = self.results.history or NO_HISTORY, reader_for(self.plan.split_rule)
        data = load_data(
            source, self.config.seed, imagenet=imagenet, reading=reading, mirror=mirror, history=history, read=read
        )
        return data.requiring(self.config.min) if self.was_searched_on(data) else data

    def was_searched_on(self, data: Data) -> bool:
        """Tell whether `data` holds the images that the search used."""
        return were_searched(data, self.plan.images, self.config.data)

    def shares_unpruned_test(self, trained: Trained) -> bool:
        """Tell whether a network was scored on the images that the unpruned models were, in the same order."""
        return is_same_test_set((trained.test, self.results.unpruned_test), (trained.data, self.config.data))

    def weights_file(self, arch: str) -> Path:
        """Return the file of the weights that `results` describes, even in the middle of a transaction."""
        places = self.output(""), self._staging_of(self._committed).new, self._staging_of(self._committed + 1).old
        files = (place / weights_name(arch) for place in places if place != self.folder)
        return next(filter(Path.exists, files), self.folder / weights_name(arch))


def weights_name(arch: str) -> str:
    """Return the path of a network's weights within its run's folder."""
    return f"weights/{digest(arch)}.safetensors"


@contextmanager
def writing(folder: Path) -> Iterator[StoredRun]:
    """Open a run under its write lock, and complete or undo whatever a kill interrupted."""
    with sole_writer(folder, waits="handouts" in Store(folder).documents()):
        run = StoredRun(folder)
        run.store.clear_journal()
        run.recover()
        yield run
