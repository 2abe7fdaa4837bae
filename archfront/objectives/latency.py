"""Latency, from a device profile."""

from archfront.deploy.backends.runtime import local_runtime
from archfront.deploy.devices import measure, this_machine
from archfront.deploy.devices.profile import DeviceProfile
from archfront.objectives.objective import About, Context, Objective


def latency(name: str, context: Context) -> Objective:
    profile = profile_of(name, context)
    return Objective(About(name=name, kind="predicted", unit="ms", trust=profile.trust), profile.latency(context.space))


def profile_of(name: str, context: Context) -> DeviceProfile:
    if profile := context.profiles.get(name):
        return profile
    space, known = context.space, context.architectures
    blocks = space.reachable_blocks() if known is None else measure.used_blocks(space, known)
    return this_machine.local_profile(space, blocks, local_runtime(context.runtime, context.precision))
