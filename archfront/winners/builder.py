"""Build a run's networks, and measure their MACs, parameters, file size, memory and latency on this machine."""

import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from archfront.common.messages import progress
from archfront.common.precision import Precision
from archfront.deploy.backends.backend import Files, size_of
from archfront.deploy.backends.catalogue import DEFAULT_BACKEND, find_backend
from archfront.deploy.devices.measure import stopwatch_for, time_with_retries
from archfront.deploy.devices.memory import peak_resident_bytes
from archfront.deploy.devices.reference_models import CLASSES, REFERENCE_MODELS, SIZE, timed_reference_models
from archfront.deploy.devices.this_machine import timing_lock
from archfront.deploy.onnx_graph import count_file
from archfront.deploy.runtime import Runtime, local_runtime
from archfront.deploy.time_networks import Call, Stopwatch, Timing, TimingRounds, onnx_run
from archfront.reports.timings import FLOAT32_MS, THIS_MACHINE
from archfront.spaces.space import Space
from archfront.store.records import Baseline, Built
from archfront.store.run import StoredRun
from archfront.winners.networks import space_for, stored_spec

GROUP_SIZE, MEMORY_PROCESSES = 10, 2
ROUNDS = TimingRounds(max_rounds=11)
PATIENCE = 10
"""The seconds to wait for a slowed machine to return to the speed of its profile."""
MAX_ORIGIN_LENGTH = 300
"""The characters to reserve in a file's metadata for the origin of weights that it does not have yet."""


class Builder:
    """Measures networks into a run's `results.built`. It keeps its stopwatches, so that its timings share one scale."""

    def __init__(self, run: StoredRun, space: Space) -> None:
        self._run, self._space = run, space
        self._untrained: dict[str, Files] = {}
        self._stopwatches: dict[Runtime, Stopwatch] = {}

    @cached_property
    def _shipped(self) -> Runtime:
        return local_runtime(self._run.config.runtime, self._run.config.precision)

    def build(self, archs: Sequence[str]) -> None:
        """Measure the networks that have not been measured with their present number of classes."""
        built = self._run.results.built
        archs = [arch for arch in archs if arch not in built or built[arch].classes != self._classes(arch)]
        with progress("Building and timing", len(archs)) as advance:
            for start in range(0, len(archs), GROUP_SIZE):
                self._build_group(archs[start : start + GROUP_SIZE])
                advance(len(archs[start : start + GROUP_SIZE]))

    def _classes(self, arch: str) -> int:
        return space_for(self._run, self._space, arch).classes

    def files(self, arch: str, runtime: str = DEFAULT_BACKEND, precision: Precision = "float32") -> Files:
        """Return a network's files, without calibration at int8. The ONNX files that were last timed are reused."""
        is_plain = (runtime, precision) == (DEFAULT_BACKEND, "float32") and arch not in self._run.results.trained
        if is_plain and arch in self._untrained:
            return self._untrained.pop(arch)
        return find_backend(runtime).write(stored_spec(self._run, self._space, arch).at(precision))

    def _stopwatch(self, runtime: Runtime) -> Stopwatch:
        if runtime not in self._stopwatches:
            self._stopwatches[runtime] = watch = stopwatch_for(runtime)
            for profile in self._run.plan.profiles.values():
                if profile.runtime == runtime and profile.calm_ms and profile.is_this_machine():
                    watch.expect(profile.calm_ms, PATIENCE)
        return self._stopwatches[runtime]

    def _build_group(self, archs: Sequence[str]) -> None:
        results, profiles, shipped = self._run.results, self._run.plan.profiles, self._shipped
        local = {name: profiles[name].runtime for name in self._run.latencies if profiles[name].is_this_machine()}
        runtimes = {THIS_MACHINE: shipped, **local}
        sizes = [self._space.input_size(self._space.parse(arch)) for arch in archs]
        with tempfile.TemporaryDirectory() as folder:
            files = {arch: Path(folder, f"{number}.onnx") for number, arch in enumerate(archs)}
            # Each file is loaded by a process of its own while the next is written.
            with ThreadPoolExecutor(MEMORY_PROCESSES) as pool:
                counts, resident = {}, {}
                for arch, file in files.items():
                    counts[arch] = self._write_and_count(arch, file)
                    if shipped == Runtime():
                        resident[arch] = pool.submit(peak_resident_bytes, file)
            with timing_lock():
                timings = {runtime: self._time(files, runtime) for runtime in dict.fromkeys(runtimes.values())}
                # timm models that were scored on the run's own images are better baselines than published accuracies.
                is_comparable = self._space.classes == CLASSES and not self._run.plan.has_baselines
                if is_comparable and max(sizes) > SIZE / 2 and not results.baselines:
                    columns = [name for name, runtime in runtimes.items() if runtime == shipped]
                    results.baselines = self._baselines(columns)
            untrained = {arch: file for arch, file in files.items() if arch not in results.trained}
            self._untrained = {arch: {".onnx": file.read_bytes()} for arch, file in untrained.items()}
        for index, arch in enumerate(archs):
            timed = {name: timings[runtime][index] for name, runtime in runtimes.items()}
            in_float = timings[shipped][len(archs) + index] if shipped.precision == "int8" else None
            results.built[arch] = Built(
                macs=counts[arch][0],
                params=counts[arch][1],
                classes=self._classes(arch),
                input_size=sizes[index],
                this_machine_ms=timed[THIS_MACHINE].milliseconds,
                resident_bytes=resident[arch].result() if resident else None,
                runtime=shipped,
                float32_ms=in_float.milliseconds if in_float else None,
                file_bytes=self._file_bytes(arch) if "flash" in self._run.names else None,
                arena_bytes=self._arena_bytes(arch),
            )
            spreads = {name: timing.spread for name, timing in timed.items()}
            results.spreads.setdefault(arch, {}).update(spreads | ({FLOAT32_MS: in_float.spread} if in_float else {}))
            if local:
                results.timed.setdefault(arch, {}).update({name: timed[name].milliseconds for name in local})
        self._run.save()

    def _baselines(self, columns: list[str]) -> list[Baseline]:
        """Time the reference models in the run's own runtime, as values of the latencies in `columns`."""
        timed = timed_reference_models(self._stopwatch(self._shipped), self._shipped)
        return [
            Baseline(
                name=name,
                macs=macs,
                params=params,
                published_top1=REFERENCE_MODELS[name].published_top1,
                timed=dict.fromkeys(columns, timing.milliseconds),
                spread=timing.spread,
            )
            for name, (macs, params, timing) in timed.items()
        ]

    def _write_and_count(self, arch: str, file: Path) -> tuple[int, int]:
        """Write a network's ONNX file, and return its MACs and parameters."""
        file.write_bytes(content := self.files(arch)[".onnx"])
        if self._space.layout(self._space.parse(arch)).has_custom_layers:
            from archfront.deploy.devices.counting import count_module

            module = stored_spec(self._run, self._space, arch).module()
            return count_module(module, module.input_shape)
        return count_file(content)

    def _file_bytes(self, arch: str) -> int | None:
        """Return the size of a network's file. It does not depend on the weights' values, so it needs no training."""
        backend, precision = find_backend(self._shipped.name), self._run.config.precision
        if precision not in backend.precisions:
            return None
        files = backend.write(stored_spec(self._run, self._space, arch).at(precision))
        return size_of(backend.with_metadata(files, arch=arch, weights=" " * MAX_ORIGIN_LENGTH))

    def _arena_bytes(self, arch: str) -> int | None:
        backend = find_backend(self._shipped.name)
        if not backend.is_for_microcontrollers:
            return None
        return backend.arena_bytes(self.files(arch, self._shipped.name, self._shipped.precision))

    def _time(self, files: Mapping[str, Path], runtime: Runtime) -> list[Timing]:
        """Time each network and then, at int8, each in float32 too. All take turns, so the times are comparable."""
        in_float = [runtime.model_copy(update={"precision": "float32"})] if runtime.precision == "int8" else []

        def prepare(arch: str, settings: Runtime) -> Call:
            if settings == Runtime():
                return onnx_run(str(files[arch]))
            return settings.timed_call(stored_spec(self._run, self._space, arch))

        with runtime.timing():
            calls = [prepare(arch, settings) for settings in (runtime, *in_float) for arch in files]
            return time_with_retries(self._stopwatch(runtime), calls, ROUNDS)
