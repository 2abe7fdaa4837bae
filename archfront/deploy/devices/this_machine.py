"""The profile of this machine's CPU, kept in the cache and extended as new blocks are met."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from archfront.common.cache import cache_folder, cache_lock
from archfront.common.errors import InputError
from archfront.common.files import digest, read_document, write_document
from archfront.common.messages import log
from archfront.deploy.devices.measure import NETWORK_ROUNDS, add_blocks, is_noisy, measure_profile, warn_if_unreliable
from archfront.deploy.devices.profile import DeviceProfile
from archfront.deploy.runtime import Runtime
from archfront.network.blocks import Block
from archfront.spaces.space import Space


def timing_lock() -> AbstractContextManager[None]:
    """Return the lock to hold while timing, so that two archfront processes do not time the machine at once."""
    return cache_lock("timing")


def local_profile(space: Space, blocks: Sequence[Block], runtime: Runtime) -> DeviceProfile:
    """Return a profile that covers `blocks`. What the cache lacks is timed now, and is cached unless it was noisy."""
    typical = space.calibration_space()
    identity = digest(f"{runtime.fingerprint()} {typical!r} {NETWORK_ROUNDS}")
    path = cache_folder() / f"latency-{identity}.json"
    with timing_lock():
        if profile := _cached(path):
            is_new = add_blocks(profile, blocks)
            warn_if_unreliable(profile)
        else:
            how = "" if runtime == Runtime() else f" in {runtime.name} at {runtime.precision}"
            log.info("Timing this machine for the %s space%s, once. Leave it idle for half a minute.", space.name, how)
            profile, is_new = measure_profile(typical, runtime, covering=blocks), True
        if is_new and not is_noisy(profile):
            write_document(path, profile)
    return profile


def _cached(path: Path) -> DeviceProfile | None:
    """Read a cached profile, or return None if it is missing, damaged or noisy."""
    if not path.exists():
        return None
    try:
        profile = read_document(path, DeviceProfile, "cached device profile")
    except InputError as error:
        log.warning("%s. It is being made again", error)
        return None
    return None if is_noisy(profile) else profile
