"""The reference models' counts and timings, which are taken once on each machine."""

from functools import cache

from archfront.common.cache import cached_numbers
from archfront.deploy.backends.blueprint import untrained
from archfront.deploy.backends.catalogue import find_backend
from archfront.deploy.backends.onnx_graph import count_file, onnx_file
from archfront.deploy.backends.runtime import Runtime
from archfront.deploy.backends.time_networks import Effort, Stopwatch
from archfront.deploy.devices.measure import time_calmly
from archfront.deploy.devices.profile import NOISY_SPREAD
from archfront.store.records import Baseline
from archfront.winners.reference_models import REFERENCE_MODELS

EFFORT = Effort(fewest_rounds=7, most_rounds=13)


def timed_baselines(watch: Stopwatch, runtime: Runtime, columns: list[str]) -> list[Baseline]:
    """Their times are kept in yardsticks, so that they are on the scale of whatever else `watch` has timed."""
    measured = cache(lambda: _measure(watch, runtime))
    file = f"baselines-1-{runtime.fingerprint()}"
    known = cached_numbers(file, REFERENCE_MODELS, lambda name: measured()[name], lambda row: row[-1] <= NOISY_SPREAD)
    return [
        Baseline(
            name=name,
            macs=int(macs),
            params=int(params),
            published_top1=REFERENCE_MODELS[name].published_top1,
            timed=dict.fromkeys(columns, yardsticks * watch.calm_ms),
            spread=spread,
        )
        for name, (macs, params, yardsticks, spread) in known.items()
    ]


def _measure(watch: Stopwatch, runtime: Runtime) -> dict[str, list[float]]:
    backend, counts, runs = find_backend(runtime.name), [], []
    for model in REFERENCE_MODELS.values():
        blueprint = untrained(model.layout())
        macs, params = count_file(onnx_file(blueprint))
        counts.append((macs, params + model.unbuilt_params))
        runs.append(backend.timed_call(blueprint, runtime))
    with backend.timing(runtime):
        timings = time_calmly(watch, runs, EFFORT)
    return {
        name: [*count, timing.milliseconds / watch.calm_ms, timing.spread]
        for name, count, timing in zip(REFERENCE_MODELS, counts, timings, strict=True)
    }
