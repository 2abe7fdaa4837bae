"""Build networks of a run, count them again, time them whole and write them out."""

import json
import shlex
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from archfront.backends.runtime import Runtime
from archfront.common.amounts import readable
from archfront.common.files import write_file
from archfront.common.messages import log, progress
from archfront.devices.memory import peak_resident_bytes
from archfront.evolution.arrays import Indexes, Values
from archfront.evolution.goal import Goal
from archfront.reports.cards import card, weights_origin, winner_file
from archfront.spaces.space import Space
from archfront.store.front import judge_of, pick_winners
from archfront.store.records import Built
from archfront.store.run import Run
from archfront.winners.reference_models import SIZE, baseline_models

if TYPE_CHECKING:
    from archfront.backends.time_networks import Stopwatch
    from archfront.spaces.network import Network

TIMED_TOGETHER = 10
LITERAL_ROUNDS, MAX_ROUNDS = 3, 12
SECONDS_A_ROUND, PATIENCE = 0.04, 10


class Workshop:
    def __init__(self, run: Run, space: Space) -> None:
        self.run, self.space = run, space
        self._untrained: dict[str, bytes] = {}
        self._stopwatches: dict[Runtime, Stopwatch] = {}

    def space_for(self, arch: str) -> Space:
        """A network may have been trained on other classes than the search counted with."""
        trained = self.run.results.trained.get(arch)
        return replace(self.space, classes=len(trained.classes)) if trained else self.space

    def network(self, arch: str) -> "Network":
        """With the run's trained weights, if it has them."""
        from archfront.backends.onnx_files import settle_norms
        from archfront.training.checkpoints import load_weights

        network = self.space_for(arch).module(self.space.parse(arch), self.run.settings.seed)
        if arch in self.run.results.trained:
            load_weights(self.run.weights_file(arch), network)
        else:
            settle_norms(network, network.input_shape.height)
        return network

    def onnx(self, arch: str, network: "Network | None" = None) -> bytes:
        from archfront.backends.onnx_files import checked_onnx

        is_untrained = arch not in self.run.results.trained
        if is_untrained and arch in self._untrained:
            return self._untrained[arch]
        network = network or self.network(arch)
        model = checked_onnx(network, network.input_shape.height)[0]
        if is_untrained and len(self._untrained) < TIMED_TOGETHER:
            self._untrained[arch] = model
        return model

    def choose_winners(self, count: int | None = None) -> None:
        run, count = self.run, count or self.run.settings.winners
        before, run.results.winners = run.results.winners, self.choose(run.feasible, count, run.goal)
        for arch in before:
            if arch in run.results.trained and arch not in run.results.winners:
                export = f"{run.command('export')} --arch {shlex.quote(arch)}"
                log.warning("a trained network is no longer a winner. Its weights are kept: %s", export)
        if 0 < len(run.results.winners) < count:
            judge = run.names[judge_of(run)]
            log.info("Only %d of the networks are the best by %s at their cost.", len(run.results.winners), judge)
        run.save()

    def replace_failing_winners(self) -> None:
        """The others keep their places, and with them their timings and weights."""
        run, judge = self.run, judge_of(self.run)
        for failing in list(run.results.winners):
            values = self._expected([run.row_of[failing]])
            if not run.goal.violation(values[[run.row_of[failing]]])[0]:
                continue
            hopeful = run.feasible[run.goal.violation(values[run.feasible]) == 0]
            hopeful = np.setdiff1d(hopeful, [run.row_of[arch] for arch in run.results.winners])
            run.results.winners = [
                *(arch for arch in run.results.winners if arch != failing),
                *self.choose(hopeful, 1, run.goal),
            ]
        run.results.winners.sort(
            key=lambda arch: run.plan.columns[judge].sign * run.trials.values[run.row_of[arch], judge]
        )

    def choose(self, rows: Indexes, count: int, goal: Goal) -> list[str]:
        """Pick among `rows`. One whose measured latency breaks a limit of `goal` gives way to the next."""
        run = self.run
        broken: list[int] = []
        for attempt in range(MAX_ROUNDS):
            values = self._expected(broken if attempt >= LITERAL_ROUNDS else [])
            picks = pick_winners(run, rows[goal.violation(values[rows]) == 0], count)
            self.build([run.trials.archs[row] for row in picks])
            values = run.best_known()
            failing = [row for row, excess in zip(picks, goal.violation(values[picks]), strict=True) if excess]
            for row in failing:
                timings = run.results.timed[run.trials.archs[row]]
                measured = " and ".join(f"{name} {readable(value)} ms" for name, value in timings.items())
                log.info("A network measured %s, which breaks a constraint, so it gives way to the next.", measured)
            if not failing:
                break
            broken += failing
        return [run.trials.archs[row] for row in picks if row not in failing]

    def build(self, archs: Sequence[str]) -> None:
        """Count and time those that have not been yet."""
        built = self.run.results.built
        archs = [arch for arch in archs if arch not in built or built[arch].classes != self.space_for(arch).classes]
        with progress("Building and timing", len(archs)) as advance:
            for start in range(0, len(archs), TIMED_TOGETHER):
                self._build_together(archs[start : start + TIMED_TOGETHER])
                advance(len(archs[start : start + TIMED_TOGETHER]))

    def write_winners(self) -> None:
        from archfront.backends.onnx_files import with_metadata

        self.build(self.run.results.winners)
        files = []
        for number, arch in enumerate(self.run.results.winners, start=1):
            files.append(path := self.run.folder / winner_file(number))
            write_file(path, with_metadata(self.onnx(arch), arch=arch, weights=weights_origin(self.run, arch)))
            write_file(path.with_suffix(".json"), json.dumps(card(self.run, arch), indent=1) + "\n")
        for path in (self.run.folder / "winners").glob("winner-*.onnx"):
            if path not in files and path.stem.removeprefix("winner-").isdigit():
                path.unlink()
                path.with_suffix(".json").unlink(missing_ok=True)

    def _stopwatch(self, runtime: Runtime) -> "Stopwatch":
        from archfront.devices.measure import stopwatch_for

        if runtime not in self._stopwatches:
            self._stopwatches[runtime] = watch = stopwatch_for(runtime)
            for profile in self.run.plan.profiles.values():
                if profile.runtime == runtime and profile.calm_ms and profile.is_this_machine():
                    watch.expect(profile.calm_ms, PATIENCE)
        return self._stopwatches[runtime]

    def _expected(self, broken: list[int]) -> Values:
        """Neighbours on a front fail alike, so an untimed network is expected to miss as the `broken` rows did."""
        run, values = self.run, self.run.best_known()
        for name in run.latencies if broken else ():
            column = run.names.index(name)
            untimed = [name not in run.results.timed.get(arch, ()) for arch in run.trials.archs]
            values[untimed, column] *= np.median(values[broken, column] / run.trials.values[broken, column])
        return values

    def _build_together(self, archs: Sequence[str]) -> None:
        from archfront.backends.time_networks import onnx_run
        from archfront.devices.counting import count_module
        from archfront.devices.this_machine import timing_lock

        results, profiles = self.run.results, self.run.plan.profiles
        networks = [self.network(arch) for arch in archs]
        models = list(map(self.onnx, archs, networks))
        counts = [count_module(network, network.input_shape.height) for network in networks]
        is_imagenet = self.space.classes == 1000 and max(network.input_shape.height for network in networks) > SIZE / 2
        baselines = baseline_models() if is_imagenet and not results.baselines else []
        own = {name: profiles[name].runtime for name in self.run.latencies if profiles[name].is_this_machine()}
        with timing_lock():
            runs = [onnx_run(model) for model in (*models, *(model for _, model in baselines))]
            timings = {Runtime(): self._stopwatch(Runtime()).time(runs, SECONDS_A_ROUND)}
            for runtime in set(own.values()) - {Runtime()}:
                runs = [runtime.prepare(network, network.input_shape) for network in networks]
                timings[runtime] = self._stopwatch(runtime).time(runs, SECONDS_A_ROUND)
        for index, (arch, network) in enumerate(zip(archs, networks, strict=True)):
            results.built[arch] = Built(
                macs=counts[index][0],
                params=counts[index][1],
                classes=self.space_for(arch).classes,
                input_size=network.input_shape.height,
                this_machine_ms=timings[Runtime()][index][0],
                resident_bytes=_resident_bytes(models[index]),
            )
            if own:
                results.timed.setdefault(arch, {}).update({name: timings[own[name]][index][0] for name in own})
        for (baseline, _), (milliseconds, *_) in zip(baselines, timings[Runtime()][len(archs) :], strict=True):
            baseline.timed = dict.fromkeys(
                ["this_machine_ms", *(name for name in own if own[name] == Runtime())], milliseconds
            )
            results.baselines.append(baseline)
        self.run.save()


def _resident_bytes(model: bytes) -> int | None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.onnx").write_bytes(model)
        return peak_resident_bytes(Path(folder, "model.onnx"))
