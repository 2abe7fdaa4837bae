"""The profile of this machine's CPU, kept in the cache and extended as new blocks are met."""

from collections.abc import Sequence
from contextlib import AbstractContextManager

from archfront.backends.runtime import Runtime
from archfront.common.cache import cache_folder, cache_lock
from archfront.common.errors import InputError
from archfront.common.files import digest, read_document, write_document
from archfront.common.messages import log
from archfront.devices.measure import add_blocks, measure_profile, warn_if_noisy
from archfront.devices.profile import DeviceProfile
from archfront.spaces.layers import Block
from archfront.spaces.space import Space


def timing_lock() -> AbstractContextManager[None]:
    """Held while timing, so that two archfront processes do not time the machine at once."""
    return cache_lock("timing")


def local_profile(space: Space, blocks: Sequence[Block], runtime: Runtime) -> DeviceProfile:
    """A profile that covers `blocks`. What the cache lacks is timed now."""
    typical = space.typical()
    identity = digest(f"{runtime.fingerprint()} {typical!r}")
    path = cache_folder() / f"latency-{identity}.json"
    with timing_lock():
        profile = None
        if path.exists():
            try:
                profile = read_document(path, DeviceProfile, "cached device profile")
                warn_if_noisy(profile, remedy=f"Delete {path} to time it again")
            except InputError as error:
                log.warning("%s. It is being made again", error)
        if profile is None:
            how = "" if runtime == Runtime() else f" in {runtime.name} at {runtime.precision}"
            log.info("Timing this machine for the %s space%s, once. Leave it idle for half a minute.", space.name, how)
            profile = measure_profile(typical, runtime, covering=blocks)
            write_document(path, profile)
        if add_blocks(profile, blocks):
            write_document(path, profile)
    return profile
