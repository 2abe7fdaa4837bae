"""Build networks of a run, count them again and time them whole."""

import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from archfront.backends.catalogue import find_backend
from archfront.backends.onnx_graph import count_file, onnx_file
from archfront.backends.runtime import Runtime
from archfront.backends.time_networks import Call, Effort, Stopwatch, Timing, onnx_run
from archfront.common.messages import progress
from archfront.devices.measure import stopwatch_for
from archfront.devices.memory import peak_resident_bytes
from archfront.devices.this_machine import timing_lock
from archfront.spaces.space import Space
from archfront.store.records import Built
from archfront.store.run import StoredRun
from archfront.winners.networks import space_for, stored_blueprint
from archfront.winners.reference_models import CLASSES, SIZE
from archfront.winners.reference_timings import timed_baselines

THIS_MACHINE_MS = "this_machine_ms"
TIMED_TOGETHER, LOADED_TOGETHER = 10, 2
EFFORT = Effort(most_rounds=11)
PATIENCE = 10


class Builder:
    """It keeps the stopwatches, so that all of one command's timings are on one scale."""

    def __init__(self, run: StoredRun, space: Space) -> None:
        self._run, self._space = run, space
        self._untrained: dict[str, bytes] = {}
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
        """The files that were last timed are each handed over once, and not written again."""
        content = self._untrained.pop(arch, None)
        if content is None or arch in self._run.results.trained:
            return onnx_file(stored_blueprint(self._run, self._space, arch))
        return content

    def _stopwatch(self, runtime: Runtime) -> Stopwatch:
        if runtime not in self._stopwatches:
            self._stopwatches[runtime] = watch = stopwatch_for(runtime)
            for profile in self._run.plan.profiles.values():
                if profile.runtime == runtime and profile.calm_ms and profile.is_this_machine():
                    watch.expect(profile.calm_ms, PATIENCE)
        return self._stopwatches[runtime]

    def _build_together(self, archs: Sequence[str]) -> None:
        results, profiles = self._run.results, self._run.plan.profiles
        own = {name: profiles[name].runtime for name in self._run.latencies if profiles[name].is_this_machine()}
        runtimes = {THIS_MACHINE_MS: Runtime(), **own}
        sizes = [self._space.input_size(self._space.parse(arch)) for arch in archs]
        with tempfile.TemporaryDirectory() as folder:
            files = {arch: Path(folder, f"{number}.onnx") for number, arch in enumerate(archs)}
            # Each file is loaded by a process of its own while the next is written.
            with ThreadPoolExecutor(LOADED_TOGETHER) as pool:
                counts, resident = {}, {}
                for arch, file in files.items():
                    counts[arch] = self._write_and_count(arch, file)
                    resident[arch] = pool.submit(peak_resident_bytes, file)
            with timing_lock():
                timings = {runtime: self._time(files, runtime) for runtime in dict.fromkeys(runtimes.values())}
                if self._space.classes == CLASSES and max(sizes) > SIZE / 2 and not results.baselines:
                    columns = [name for name, runtime in runtimes.items() if runtime == Runtime()]
                    results.baselines = timed_baselines(self._stopwatch(Runtime()), columns)
            self._untrained = {arch: file.read_bytes() for arch, file in files.items() if arch not in results.trained}
        for index, arch in enumerate(archs):
            timed = {name: timings[runtime][index] for name, runtime in runtimes.items()}
            results.built[arch] = Built(
                macs=counts[arch][0],
                params=counts[arch][1],
                classes=self._classes(arch),
                input_size=sizes[index],
                this_machine_ms=timed[THIS_MACHINE_MS].milliseconds,
                resident_bytes=resident[arch].result(),
            )
            results.spreads.setdefault(arch, {}).update({name: timing.spread for name, timing in timed.items()})
            if own:
                results.timed.setdefault(arch, {}).update({name: timed[name].milliseconds for name in own})
        self._run.save()

    def _write_and_count(self, arch: str, file: Path) -> tuple[int, int]:
        file.write_bytes(content := self.onnx(arch))
        return count_file(content)

    def _time(self, files: Mapping[str, Path], runtime: Runtime) -> list[Timing]:
        backend = find_backend(runtime.name)

        def prepare(arch: str) -> Call:
            if runtime == Runtime():
                return onnx_run(str(files[arch]))
            return backend.timed_call(stored_blueprint(self._run, self._space, arch), runtime)

        with backend.timing(runtime):
            return self._stopwatch(runtime).time(list(map(prepare, files)), EFFORT)
