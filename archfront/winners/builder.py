"""Build networks of a run, count them again and time them whole."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from archfront.backends.blueprint import untrained
from archfront.backends.catalogue import find_backend
from archfront.backends.onnx_graph import count_file, onnx_file
from archfront.backends.runtime import Runtime
from archfront.backends.time_networks import Stopwatch, onnx_run
from archfront.common.messages import progress
from archfront.devices.measure import stopwatch_for
from archfront.devices.memory import peak_resident_bytes
from archfront.devices.this_machine import timing_lock
from archfront.spaces.space import Space
from archfront.store.records import Baseline, Built
from archfront.store.run import StoredRun
from archfront.winners.networks import space_for, stored_blueprint
from archfront.winners.reference_models import CLASSES, REFERENCE_MODELS, SIZE

TIMED_TOGETHER = 10
SECONDS_A_ROUND, PATIENCE = 0.04, 10


class Builder:
    """It keeps the stopwatches, so that all of one command's timings are on one scale."""

    def __init__(self, run: StoredRun, space: Space) -> None:
        self._run, self._space = run, space
        self._stopwatches: dict[Runtime, Stopwatch] = {}

    def build(self, archs: Sequence[str]) -> None:
        """Count and time those that have not been yet."""
        built = self._run.results.built
        archs = [arch for arch in archs if arch not in built or built[arch].classes != self._classes(arch)]
        with progress("Building and timing", len(archs)) as advance:
            for start in range(0, len(archs), TIMED_TOGETHER):
                self._build_together(archs[start : start + TIMED_TOGETHER])
                advance(len(archs[start : start + TIMED_TOGETHER]))

    def _classes(self, arch: str) -> int:
        return space_for(self._run, self._space, arch).classes

    def onnx(self, arch: str) -> bytes:
        return onnx_file(stored_blueprint(self._run, self._space, arch))

    def _stopwatch(self, runtime: Runtime) -> Stopwatch:
        if runtime not in self._stopwatches:
            self._stopwatches[runtime] = watch = stopwatch_for(runtime)
            for profile in self._run.plan.profiles.values():
                if profile.runtime == runtime and profile.calm_ms and profile.is_this_machine():
                    watch.expect(profile.calm_ms, PATIENCE)
        return self._stopwatches[runtime]

    def _build_together(self, archs: Sequence[str]) -> None:
        results, profiles = self._run.results, self._run.plan.profiles
        models = list(map(self.onnx, archs))
        counts = list(map(count_file, models))
        sizes = [self._space.input_size(self._space.parse(arch)) for arch in archs]
        is_imagenet = self._space.classes == CLASSES and max(sizes) > SIZE / 2
        baselines = _baseline_models() if is_imagenet and not results.baselines else []
        own = {name: profiles[name].runtime for name in self._run.latencies if profiles[name].is_this_machine()}
        with timing_lock():
            runs = [onnx_run(model) for model in (*models, *(model for _, model in baselines))]
            timings = {Runtime(): self._stopwatch(Runtime()).time(runs, SECONDS_A_ROUND)}
            for runtime in set(own.values()) - {Runtime()}:
                backend = find_backend(runtime.name)
                with backend.timing(runtime):
                    runs = [
                        backend.timed_call(stored_blueprint(self._run, self._space, arch), runtime) for arch in archs
                    ]
                    timings[runtime] = self._stopwatch(runtime).time(runs, SECONDS_A_ROUND)
        for index, arch in enumerate(archs):
            results.built[arch] = Built(
                macs=counts[index][0],
                params=counts[index][1],
                classes=self._classes(arch),
                input_size=sizes[index],
                this_machine_ms=timings[Runtime()][index][0],
                resident_bytes=_resident_bytes(models[index]),
            )
            spreads = {"this_machine_ms": Runtime(), **own}
            results.spreads.setdefault(arch, {}).update(
                {name: timings[each][index].spread for name, each in spreads.items()}
            )
            if own:
                results.timed.setdefault(arch, {}).update({name: timings[own[name]][index][0] for name in own})
        for (baseline, _), (milliseconds, *_) in zip(baselines, timings[Runtime()][len(archs) :], strict=True):
            baseline.timed = dict.fromkeys(
                ["this_machine_ms", *(name for name in own if own[name] == Runtime())], milliseconds
            )
            results.baselines.append(baseline)
        self._run.save()


def _baseline_models() -> list[tuple[Baseline, bytes]]:
    models = []
    for name, model in REFERENCE_MODELS.items():
        macs, params = count_file(content := onnx_file(untrained(model.layout())))
        params += model.unbuilt_params
        models.append(
            (Baseline(name=name, macs=macs, params=params, published_top1=model.published_top1, timed={}), content)
        )
    return models


def _resident_bytes(model: bytes) -> int | None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.onnx").write_bytes(model)
        return peak_resident_bytes(Path(folder, "model.onnx"))
