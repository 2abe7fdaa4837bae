"""The latency objective, predicted from a device profile."""

from archfront.deploy.backends.runtime import local_runtime
from archfront.deploy.devices.profile import DeviceProfile
from archfront.objectives.objective import About, Context, Objective


def latency(name: str, context: Context) -> Objective:
    profile = profile_of(name, context)
    return Objective(About(name=name, kind="predicted", unit="ms", trust=profile.trust), profile.latency(context.space))


def profile_of(name: str, context: Context) -> DeviceProfile:
    """Return the profile for the objective `name`: the user's, or else this machine's, measuring blocks it lacks."""
    if profile := context.profiles.get(name):
        return profile
    from archfront.deploy.devices.measure import used_blocks
    from archfront.deploy.devices.this_machine import local_profile

    space, known = context.space, context.architectures
    blocks = space.reachable_blocks() if known is None else used_blocks(space, known)
    return local_profile(space, blocks, local_runtime(context.runtime, context.precision))
