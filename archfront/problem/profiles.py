"""Which device profiles a run has, and which resolutions and widths it can cover."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from archfront.common.errors import InputError
from archfront.common.files import read_document
from archfront.common.messages import log, notice
from archfront.common.sizes import mean_side
from archfront.deploy.devices import note10
from archfront.deploy.devices.profile import DeviceProfile
from archfront.deploy.runtime import local_runtime
from archfront.problem.options import ProblemOptions, split_profile
from archfront.spaces.space import Space

THIS_MACHINE = "local"

Profiles = Mapping[str, DeviceProfile | None]


def read_profiles(entries: Sequence[str]) -> Profiles:
    """Read each `--device-profile`, by the name of its objective. None stands for this machine."""
    profiles: dict[str, DeviceProfile | None] = {}
    for name, path in map(split_profile, entries):
        objective = "latency_" + re.sub(r"[^\w.-]", "_", name or Path(path).stem)
        if objective in profiles:
            raise InputError(f"two device profiles would both be {objective}; name them as NAME=PATH")
        profiles[objective] = None if path == THIS_MACHINE else read_profile(Path(path))
    if len(profiles) == 1:
        profiles["latency"] = profiles[objective]
    return profiles


def read_profile(path: Path) -> DeviceProfile:
    """Read a device profile: a JSON file, or the folder of OFA's Note10 latency tables."""
    if path.is_dir():
        return note10.read_note10(path)
    profile = read_document(path, DeviceProfile, "device profile")
    if profile.has_doubtful_int8:
        log.warning(
            "the int8 label of the profile %s cannot be trusted: the release that made it wrote float32 kits, so "
            "unless you converted their files these are float32 timings. "
            "Make it again: `archfront profile --kit KIT --precision int8`",
            path,
        )
    return profile


def check_runtime(options: ProblemOptions, profiles: Profiles) -> None:
    """Check that the runtime can be used here, and note any profile that was timed in another runtime or precision."""
    if options.runtime:
        local_runtime(options.runtime, options.precision)
    for device, timed in {each.device: each.runtime for each in profiles.values() if each}.items():
        if options.precision == "int8" and timed.precision != "int8":
            notice(f"the profile of {device} was timed in {timed.precision}, so its latency is not that of int8")
        if options.runtime and (name := timed.backend_name) and name != options.runtime:
            notice(f"the profile of {device} was timed in {name}, so its latency is not that of {options.runtime}")


def expand_latency(names: Iterable[str], profiles: Profiles) -> list[str]:
    """Replace `latency` with the name of each profile, where there are several."""
    several = bool(profiles) and "latency" not in profiles
    return [each for name in names for each in (profiles if several and name == "latency" else [name])]


def within_profiles(options: ProblemOptions, space: Space, profiles: Iterable[DeviceProfile | None]) -> ProblemOptions:
    """Narrow the axes that a search varies to what every profile covers."""
    axes = space.searched_axes()
    limiting = [
        each for each in profiles if each and each.space in space.profiled_as and (each.resolutions or each.widths)
    ]
    if not axes or not limiting:
        return options
    known = [profile.resolutions for profile in limiting if profile.resolutions]
    timed = [profile.resolutions for profile in limiting if profile.resolutions and profile.method != "networks"]
    usual = [size for size in axes["resolution"] if all(profile.covers(size) for profile in limiting)]
    wanted = options.resolution or (timed[0] if timed else usual or known[0])
    covered: dict[str, tuple] = {
        "resolution": tuple(size for size in wanted if all(profile.covers(mean_side(size)) for profile in limiting))
    }
    if "width" in axes:
        widths = options.width or next((profile.widths for profile in limiting if profile.widths), axes["width"])
        covered["width"] = tuple(each for each in widths if all(each in (one.widths or [each]) for one in limiting))
    coverage = "; ".join(dict.fromkeys(f"the profile of {each.device} is for {each.coverage}" for each in limiting))
    if empty := [axis for axis, values in covered.items() if not values]:
        raise InputError(f"{coverage}, which leaves no {empty[0]} to search")
    if any(set(values) != set(axes[axis]) for axis, values in covered.items()):
        notice(f"{coverage}, so the search keeps within that")
    return options.changed(**covered)
