"""The latency objective, predicted from a device profile."""

from archfront.deploy.devices.profile import DeviceProfile
from archfront.deploy.runtime import local_runtime
from archfront.objectives.objective import Context, Objective, ObjectiveInfo


def latency(name: str, context: Context) -> Objective:
    """Build the objective that predicts latency from a device profile."""
    profile = latency_profile(name, context)
    return Objective(
        ObjectiveInfo(name=name, kind="predicted", unit="ms", trust=profile.trust), profile.latency(context.space)
    )


def latency_profile(name: str, context: Context) -> DeviceProfile:
    """Return the profile for the objective `name`: the user's, or else this machine's, measuring blocks it lacks."""
    if profile := context.profiles.get(name):
        return profile
    from archfront.deploy.devices.measure import used_blocks
    from archfront.deploy.devices.this_machine import local_profile

    space, known = context.space, context.architectures
    blocks = space.reachable_blocks() if known is None else used_blocks(space, known)
    return local_profile(space, blocks, local_runtime(context.runtime, context.precision))
