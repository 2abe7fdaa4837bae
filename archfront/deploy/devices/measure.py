"""Time blocks and whole networks on this machine."""

import random
from collections.abc import Iterable, Sequence

import numpy as np

from archfront.common.messages import log, progress
from archfront.deploy.backends.blueprint import single_block, untrained
from archfront.deploy.backends.runtime import Runtime
from archfront.deploy.backends.time_networks import Call, Effort, Stopwatch, Timing
from archfront.deploy.devices.interpolation import interpolated_times
from archfront.deploy.devices.profile import NOISY_SPREAD, DeviceProfile, network_terms
from archfront.network.layers import Act, Block, Conv, Shape, Stage, op
from archfront.network.layout import Genes
from archfront.spaces.space import Space

CALIBRATION_NETWORKS, DRAWS = 24, 20
WITHOUT_BLOCKS = 3
"""So many times as many are timed where no block is."""
NETWORKS_TOGETHER, BLOCKS_TOGETHER = 8, 120
# A prediction sums many blocks and rests on many networks, so the errors of single timings average out.
NETWORK_EFFORT = Effort(most_rounds=11, tolerance=0.02)
SUMMED_BLOCK_EFFORT = Effort(seconds=0, fewest_rounds=3, most_rounds=7, tolerance=0.03, summed=True)
# Where a space has few blocks, a network repeats them, and their errors add up.
REPEATED_BLOCK_EFFORT = Effort(seconds=0.001, most_rounds=9, summed=True)
RETRIES = 2
POOR_FIT = 0.08
# Where no block is timed, the model's own error is about half of this.
POOR_FIT_WITHOUT_BLOCKS = 0.15
YARDSTICK = (Conv(240), Act(), Conv(240, 5, groups=240), Act(), Conv(40)) * 3
YARDSTICK_INPUT = Shape(40, 28, 28)


def measure_profile(
    space: Space, runtime: Runtime, networks: int = CALIBRATION_NETWORKS, covering: Iterable[Block] = ()
) -> DeviceProfile:
    """Time a sample of whole networks and each block in them, and calibrate the one on the other."""
    from archfront.deploy.devices.latency_fit import calibrate, fit_networks, left_out_error

    by_blocks = space.has_few_blocks
    genes = calibration_networks(space, networks if by_blocks else WITHOUT_BLOCKS * networks)
    watch = stopwatch_for(runtime)
    milliseconds, spreads = np.array(time_networks(space, genes, runtime, watch)).T
    # The scale is set here, as it is for winners: between small blocks the yardstick stays in cache, and is quicker.
    calm_ms = watch.calm_ms
    blocks, waiting = _time_blocks([*used_blocks(space, genes), *covering] if by_blocks else [], runtime, calm_ms)
    terms, fit = network_terms(space, blocks or None)(genes), calibrate if by_blocks else fit_networks
    profile = DeviceProfile(
        device=runtime.device(),
        runtime=runtime,
        fingerprint=runtime.fingerprint(),
        space=space.name,
        method="blocks" if by_blocks else "networks",
        networks=len(genes),
        spread=max(float(np.median(spreads)), waiting),
        calm_ms=calm_ms,
        error=left_out_error(fit, terms, milliseconds),
        model=fit(terms, milliseconds),
        blocks=blocks,
    )
    warn_if_unreliable(profile)
    return profile


def calibration_networks(space: Space, count: int) -> Genes:
    """The ends of a front are the space's extremes, so a profile must not have to extrapolate to them."""
    rng, chosen = np.random.default_rng(0), [space.extremes()]
    if (likely := space.likely_architectures()) is not None:
        chosen.append(rng.permutation(likely)[: count // 2])
    genes = np.concatenate(chosen)
    for _ in range(DRAWS):
        # Several rows of genes can spell one network.
        genes = genes[np.sort(np.unique(space.texts(genes), return_index=True)[1])]
        if len(genes) >= count:
            break
        genes = np.concatenate([genes, space.sample(count - len(genes), rng)])
    return genes


def full_profile(space: Space, runtime: Runtime, networks: int) -> DeviceProfile:
    """A profile that covers all that a search of the space can propose, and so needs this machine no more."""
    profile = measure_profile(space, runtime, networks, space.reachable_blocks())
    profile.resolutions = tuple(sorted({space.input_size(row) for row in space.sample(1000, np.random.default_rng(0))}))
    profile.widths = space.searched_axes().get("width")
    return profile


def is_noisy(profile: DeviceProfile) -> bool:
    """Say whether repeats disagreed. Where there were none, a poor fit is the only sign of noise."""
    return _fits_poorly(profile) if profile.spread is None else profile.spread > NOISY_SPREAD


def _fits_poorly(profile: DeviceProfile) -> bool:
    allowed = POOR_FIT_WITHOUT_BLOCKS if profile.fingerprint and profile.method == "networks" else POOR_FIT
    return (profile.error or 0) > allowed


def warn_if_unreliable(profile: DeviceProfile, remedy: str = "Time it again when it is idle") -> None:
    error = f"estimates are off by {profile.error or 0:.0%}"
    if is_noisy(profile):
        spread = "" if profile.spread is None else f"repeats differ by {profile.spread:.0%}, and "
        log.warning("the timings of %s are too noisy to trust: %s%s. %s", profile.device, spread, error, remedy)
    elif _fits_poorly(profile):
        log.warning("predicted latency on %s is rough: the timings were steady, but %s", profile.device, error)


def stopwatch_for(runtime: Runtime, calm_ms: float | None = None) -> Stopwatch:
    return Stopwatch(_layers_call(YARDSTICK, YARDSTICK_INPUT, runtime), calm_ms)


def time_calmly(watch: Stopwatch, calls: Sequence[Call], effort: Effort) -> list[Timing]:
    """Time calls, and again those whose timing was noisy. Each keeps its steadiest."""
    timings = watch.time(calls, effort)
    for _ in range(RETRIES):
        if noisy := [place for place, timing in enumerate(timings) if timing.spread > NOISY_SPREAD]:
            for place, again in zip(noisy, watch.time([calls[place] for place in noisy], effort), strict=True):
                timings[place] = min(timings[place], again, key=lambda timing: timing.spread)
    return timings


def _layers_call(layers: Stage, shape: Shape, runtime: Runtime) -> Call:
    return runtime.timed_call(single_block(Block(op("timed", *layers), shape)))


def add_blocks(profile: DeviceProfile, blocks: Iterable[Block]) -> bool:
    """Time those that the profile lacks, and say whether there were any."""
    missing = [block for block in blocks if block.key not in profile.blocks and profile.method == "blocks"]
    if missing:
        times, waiting = _time_blocks(missing, profile.runtime, profile.calm_ms)
        profile.blocks, profile.spread = profile.blocks | times, max(profile.spread or 0, waiting)
    return bool(missing)


def _time_blocks(blocks: list[Block], runtime: Runtime, calm_ms: float | None) -> tuple[dict[str, float], float]:
    """Return each block's milliseconds, and the share that other programs added meanwhile."""
    if not blocks:
        return {}, 0
    watch = stopwatch_for(runtime, calm_ms)
    return interpolated_times(blocks, lambda some: _time_alone(some, runtime, watch)), watch.waiting()


def _time_alone(blocks: list[Block], runtime: Runtime, watch: Stopwatch) -> list[float]:
    # Shuffled, so that a group which ran a little slow does not hold all the blocks of one resolution.
    shuffled = random.Random(0).sample(blocks, len(blocks))
    with runtime.timing(), progress("Timing blocks", len(blocks)) as advance:

        def prepare(block: Block) -> Call:
            advance(1)
            return _layers_call(sum(block.op.stages, ()), block.input, runtime)

        effort = SUMMED_BLOCK_EFFORT if len(blocks) > BLOCKS_TOGETHER else REPEATED_BLOCK_EFFORT
        timings = dict(zip(shuffled, watch.time_each(shuffled, prepare, BLOCKS_TOGETHER, effort), strict=True))
        # A network pays for one call, and not for one in each block.
        call = watch.time([_layers_call((Conv(1),), Shape(1, 1, 1), runtime)], effort)[0].milliseconds
    return [max(timings[block].milliseconds - call, 0) for block in blocks]


def time_networks(
    space: Space, genes: Genes, runtime: Runtime, watch: Stopwatch, effort: Effort = NETWORK_EFFORT
) -> list[Timing]:
    with runtime.timing(), progress("Timing whole networks", len(genes)) as advance:

        def prepare(row: Genes) -> Call:
            advance(1)
            return runtime.timed_call(untrained(space.layout(row), row))

        return watch.time_each(list(genes), prepare, NETWORKS_TOGETHER, effort)


def used_blocks(space: Space, genes: Genes) -> list[Block]:
    """The blocks of a batch that compute something."""
    blocks = []
    for layout, rows in space.groups(genes):
        ids = np.unique(layout.block_ids(genes[rows]))
        blocks += [layout.blocks[index] for index in ids[ids < len(layout.blocks)]]
    return [block for block in blocks if block.layers]
