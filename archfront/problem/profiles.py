"""Which device profiles a run has, and which resolutions and widths it can cover."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from archfront.common.errors import InputError
from archfront.common.files import read_document
from archfront.common.messages import notice
from archfront.devices.profile import DeviceProfile
from archfront.problem.settings import AnySettings, split_profile
from archfront.spaces.ofa import Ofa

THIS_MACHINE = "local"

Profiles = Mapping[str, DeviceProfile | None]


def read_profiles(entries: Sequence[str]) -> Profiles:
    """By the name of their objective. None stands for this machine."""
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
    if path.is_dir():
        from archfront.devices.note10 import read_note10

        return read_note10(path)
    return read_document(path, DeviceProfile, "device profile")


def spelled_out(names: Iterable[str], profiles: Profiles) -> list[str]:
    """Where there are several profiles, `latency` stands for them all."""
    several = bool(profiles) and "latency" not in profiles
    return [each for name in names for each in (profiles if several and name == "latency" else [name])]


def within_profiles(settings: AnySettings, profiles: Iterable[DeviceProfile | None]) -> AnySettings:
    """Narrow an OFA search to what every profile covers."""
    limiting = [each for each in profiles if each and each.space == Ofa.name and (each.resolutions or each.widths)]
    if not limiting:
        return settings
    known = [profile.resolutions for profile in limiting if profile.resolutions]
    timed = [profile.resolutions for profile in limiting if profile.resolutions and profile.method != "networks"]
    usual = [size for size in Ofa.resolutions if all(profile.covers(size) for profile in limiting)]
    wanted = settings.resolution or (timed[0] if timed else usual or known[0])
    resolutions = tuple(size for size in wanted if all(profile.covers(size) for profile in limiting))
    widths = tuple(
        width
        for width in settings.width or next((profile.widths for profile in limiting if profile.widths), Ofa.widths)
        if all(width in (profile.widths or [width]) for profile in limiting)
    )
    coverage = "; ".join(dict.fromkeys(f"the profile of {each.device} is for {each.coverage}" for each in limiting))
    if not resolutions or not widths:
        raise InputError(f"{coverage}, which leaves no {'width' if resolutions else 'resolution'} to search")
    if (resolutions, widths) != (settings.resolution or Ofa.resolutions, settings.width or Ofa.widths):
        notice(f"{coverage}, so the search keeps within that")
    return settings.changed(resolution=resolutions, width=widths)


def held_resolution(settings: AnySettings) -> AnySettings:
    """For objectives that cannot see resolution, and so would always choose the smallest."""
    sizes = settings.resolution or Ofa.resolutions
    if len(sizes) == 1:
        return settings
    held = 224 if 224 in sizes else max(sizes)
    notice(f"no chosen quality objective can see resolution, so it is held at {held} px")
    return settings.changed(resolution=(held,))
