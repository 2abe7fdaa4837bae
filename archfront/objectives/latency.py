"""Latency, from a device profile."""

from archfront.devices.profile import DeviceProfile
from archfront.objectives.objective import About, Context, Objective


def latency(name: str, context: Context) -> Objective:
    profile = profile_of(name, context)
    return Objective(About(name=name, kind="predicted", unit="ms", trust=profile.trust), profile.latency(context.space))


def profile_of(name: str, context: Context) -> DeviceProfile:
    if profile := context.profiles.get(name):
        return profile
    from archfront.devices.measure import reachable_blocks, used_blocks
    from archfront.devices.this_machine import local_profile

    space, known = context.space, context.architectures
    return local_profile(space, reachable_blocks(space) if known is None else used_blocks(space, known))
