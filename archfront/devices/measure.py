"""Time blocks and whole networks on this machine."""

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from typing import TypeVar

import numpy as np

from archfront.common.messages import log, progress
from archfront.devices.profile import DeviceProfile, network_terms
from archfront.devices.runtime import Runtime
from archfront.devices.time_networks import Run, time_in_turns
from archfront.spaces.layers import Block
from archfront.spaces.layout import Genes
from archfront.spaces.space import Space

CALIBRATION_NETWORKS = 24
NOISY_SPREAD = 0.10
NOISY_ERROR = 0.08

Item = TypeVar("Item")
Timing = tuple[float, float]


def measure_profile(space: Space, runtime: Runtime, networks: int = CALIBRATION_NETWORKS) -> DeviceProfile:
    """Time a sample of whole networks and each block in them, and calibrate the one on the other."""
    from archfront.devices.fitting import calibrate, left_out_error

    genes = space.sample(networks, np.random.default_rng(0))
    blocks = time_blocks(used_blocks(space, genes), runtime)
    milliseconds, spreads = np.array(time_networks(space, genes, runtime)).T
    terms = network_terms(space, blocks)(genes)
    profile = DeviceProfile(
        device=runtime.device(),
        runtime=runtime,
        fingerprint=runtime.fingerprint(),
        space=space.name,
        method="blocks",
        networks=networks,
        spread=float(np.median(spreads)),
        error=left_out_error(calibrate, terms, milliseconds),
        model=calibrate(terms, milliseconds),
        blocks=blocks,
    )
    warn_if_noisy(profile)
    return profile


def full_profile(space: Space, runtime: Runtime, networks: int) -> DeviceProfile:
    """A profile that covers all that a search of the space can propose, and so needs this machine no more."""
    profile = measure_profile(space, runtime, networks)
    profile.blocks |= time_blocks(
        [block for block in reachable_blocks(space) if block.key not in profile.blocks], runtime
    )
    profile.resolutions = tuple(
        sorted({space.input_size(row) for row in space.sample(1000, np.random.default_rng(0))})
    )
    profile.widths = getattr(space, "widths", None)
    return profile


def warn_if_noisy(profile: DeviceProfile, remedy: str = "Time it again when it is idle") -> None:
    if (profile.spread or 0) > NOISY_SPREAD or (profile.error or 0) > NOISY_ERROR:
        spread = "" if profile.spread is None else f"repeats differ by {profile.spread:.0%}, and "
        log.warning(
            "the timings of %s are too noisy to trust: %sestimates are off by %.0f%%. %s",
            profile.device,
            spread,
            100 * (profile.error or 0),
            remedy,
        )


def time_blocks(blocks: Iterable[Block], runtime: Runtime) -> dict[str, float]:
    from archfront.spaces.network import build_layers

    def prepare(block: Block) -> Run:
        return runtime.prepare(build_layers(sum(block.op.stages, ()), block.input), block.input)

    distinct = list({block.key: block for block in blocks}.values())
    timings = _time_each("Timing blocks", distinct, prepare, together=100, seconds=0.001)
    return {block.key: milliseconds for block, (milliseconds, _) in zip(distinct, timings, strict=True)}


def time_networks(space: Space, genes: Genes, runtime: Runtime) -> list[Timing]:
    def prepare(row: Genes) -> Run:
        return runtime.prepare(space.module(row), space.layout(row).steps[0].shape)

    return _time_each("Timing whole networks", list(genes), prepare, together=12, seconds=0.02)


def used_blocks(space: Space, genes: Genes) -> list[Block]:
    """The blocks of a batch that compute something."""
    blocks = []
    for layout, rows in space.groups(genes):
        ids = np.unique(layout.block_ids(genes[rows]))
        blocks += [layout.blocks[index] for index in ids[ids < len(layout.blocks)]]
    return [block for block in blocks if block.layers]


def reachable_blocks(space: Space) -> list[Block]:
    """The blocks of every network that a search of the space can propose."""
    shapes = product(*(sorted(set(space.choices[gene])) for gene in space.shape_genes))
    return [block for values in shapes for block in space.wire(*values).blocks if block.layers]


def _time_each(
    label: str, items: Sequence[Item], prepare: Callable[[Item], Run], together: int, seconds: float
) -> list[Timing]:
    timings = []
    with progress(label, len(items)) as advance:
        for start in range(0, len(items), together):
            runs = []
            for item in items[start : start + together]:
                runs.append(prepare(item))
                advance(1)
            timings += time_in_turns(runs, seconds=seconds)
    return timings
