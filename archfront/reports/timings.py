"""The measured times of a run's networks, and how far repeats of them differed."""

from collections.abc import Collection
from statistics import median

from archfront.deploy.devices.profile import NOISY_SPREAD, USELESS_SPREAD
from archfront.store.run import StoredRun

THIS_MACHINE, FLOAT32_MS = "this_machine_ms", "float32_ms"


def measured_times(run: StoredRun, arch: str) -> dict[str, float]:
    """Milliseconds for each latency column that was measured, and on the machine that built it."""
    built = run.results.built.get(arch)
    return run.results.timed.get(arch, {}) | ({THIS_MACHINE: built.this_machine_ms} if built else {})


def shared_clock(run: StoredRun, timings: Collection[Collection[str]]) -> str:
    """The first latency that all of them have, since times from two devices do not compare."""
    return next((name for name in run.latencies if all(name in times for times in timings)), THIS_MACHINE)


def spread(run: StoredRun, arch: str, clock: str) -> float | None:
    return run.results.spreads.get(arch, {}).get(clock)


def is_too_noisy(run: StoredRun, arch: str, clock: str) -> bool:
    return (spread(run, arch, clock) or 0) > USELESS_SPREAD


def noise_warning(run: StoredRun) -> str | None:
    worst = [max(shares.values()) for arch in run.results.winners if (shares := run.results.spreads.get(arch))]
    if not worst or median(worst) <= NOISY_SPREAD:
        return None
    return (
        f"the machine was noisy: repeated timings of a winner differ by {median(worst):.0%}, "
        "so times that are closer than that do not tell networks apart"
    )
