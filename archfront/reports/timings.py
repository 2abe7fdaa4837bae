"""The measured latencies of a run's networks, and how noisy they were."""

from collections.abc import Collection
from statistics import median

from archfront.deploy.devices.profile import NOISY_SPREAD, USELESS_SPREAD
from archfront.store.run import StoredRun

THIS_MACHINE, FLOAT32_MS = "this_machine_ms", "float32_ms"


def measured_times(run: StoredRun, arch: str) -> dict[str, float]:
    """Return a network's measured milliseconds: for each latency column, and on the machine that built it."""
    built = run.results.built.get(arch)
    return run.results.timed.get(arch, {}) | ({THIS_MACHINE: built.this_machine_ms} if built else {})


def common_latency(run: StoredRun, timings: Collection[Collection[str]]) -> str:
    """Return the name of the first latency that all `timings` have; times from two devices do not compare."""
    return next((name for name in run.latencies if all(name in times for times in timings)), THIS_MACHINE)


def spread(run: StoredRun, arch: str, latency: str) -> float | None:
    """Return how far repeats of a measured latency differed, as a share of it."""
    return run.results.spreads.get(arch, {}).get(latency)


def is_too_noisy(run: StoredRun, arch: str, latency: str) -> bool:
    """Tell whether a measured latency varied too much to rank networks by."""
    return (spread(run, arch, latency) or 0) > USELESS_SPREAD


def noise_warning(run: StoredRun) -> str | None:
    """Return a warning if the winners' timings were noisy."""
    worst = [max(shares.values()) for arch in run.results.winners if (shares := run.results.spreads.get(arch))]
    if not worst or median(worst) <= NOISY_SPREAD:
        return None
    return (
        f"the machine was noisy: repeated timings of a winner differ by {median(worst):.0%}, "
        "so times that are closer than that do not tell networks apart"
    )
