"""Time blocks and whole networks on this machine, and make a device profile of the timings."""

import random
from collections.abc import Iterable, Sequence

import numpy as np

from archfront.common.messages import log, progress
from archfront.deploy.devices.interpolation import interpolated_times
from archfront.deploy.devices.profile import NOISY_SPREAD, DeviceProfile, network_terms
from archfront.deploy.runtime import Runtime
from archfront.deploy.spec import single_block, untrained
from archfront.deploy.time_networks import Call, Stopwatch, Timing, TimingRounds
from archfront.network.blocks import Block, Stage, op
from archfront.network.layers import Act, Conv
from archfront.network.layout import Genes
from archfront.network.shapes import Shape
from archfront.spaces.space import Space

CALIBRATION_NETWORKS, MAX_DRAWS = 24, 20
NETWORKS_FACTOR_WITHOUT_BLOCKS = 3
"""This many times as many networks are timed in a space that has too many blocks to time."""
NETWORKS_PER_GROUP, BLOCKS_PER_GROUP = 8, 120
# A prediction sums many blocks and rests on many networks, so the errors of single timings average out.
NETWORK_ROUNDS = TimingRounds(max_rounds=11, tolerance=0.02)
SUMMED_BLOCK_ROUNDS = TimingRounds(seconds=0, min_rounds=3, max_rounds=7, tolerance=0.03, summed=True)
# Where a space has few blocks, a network repeats them, and their errors add up.
REPEATED_BLOCK_ROUNDS = TimingRounds(seconds=0.001, max_rounds=9, summed=True)
RETRIES = 2
POOR_FIT = 0.08
# Where no block is timed, the model's own error is about half of this.
POOR_FIT_WITHOUT_BLOCKS = 0.15
REFERENCE_LAYERS = (Conv(240), Act(), Conv(240, 5, groups=240), Act(), Conv(40)) * 3
REFERENCE_INPUT = Shape(40, 28, 28)


def measure_profile(
    space: Space, runtime: Runtime, networks: int = CALIBRATION_NETWORKS, covering: Iterable[Block] = ()
) -> DeviceProfile:
    """Time a sample of whole networks, and fit a profile to them.

    If the space has few blocks, those in the sample and in `covering` are timed too, and the profile calibrates their
    sum.
    """
    from archfront.deploy.devices.latency_fit import calibrate, cross_validation_error, fit_networks

    by_blocks = space.has_few_blocks
    genes = calibration_networks(space, networks if by_blocks else NETWORKS_FACTOR_WITHOUT_BLOCKS * networks)
    watch = stopwatch_for(runtime)
    milliseconds, spreads = np.array(time_networks(space, genes, runtime, watch)).T
    # The scale is set here, as it is for winners: between small blocks the reference stays in cache, and is faster.
    reference_ms = watch.reference_ms
    wanted = [*used_blocks(space, genes), *covering] if by_blocks else []
    blocks, contention = _time_blocks(wanted, runtime, reference_ms)
    terms = network_terms(space, blocks or None)(genes)
    fit = calibrate if by_blocks else fit_networks
    profile = DeviceProfile(
        device=runtime.device(),
        runtime=runtime,
        fingerprint=runtime.fingerprint(),
        space=space.name,
        method="blocks" if by_blocks else "networks",
        networks=len(genes),
        spread=max(float(np.median(spreads)), contention),
        calm_ms=reference_ms,
        error=cross_validation_error(fit, terms, milliseconds),
        model=fit(terms, milliseconds),
        blocks=blocks,
    )
    warn_if_unreliable(profile)
    return profile


def calibration_networks(space: Space, count: int) -> Genes:
    """Choose about `count` distinct architectures to time.

    They include the space's extremes, which are the ends of a front, so that a profile need not extrapolate to them.
    """
    rng, chosen = np.random.default_rng(0), [space.extremes()]
    if (likely := space.likely_architectures()) is not None:
        chosen.append(rng.permutation(likely)[: count // 2])
    genes = np.concatenate(chosen)
    for _ in range(MAX_DRAWS):
        # Several rows of genes can encode one network.
        genes = genes[np.sort(np.unique(space.texts(genes), return_index=True)[1])]
        if len(genes) >= count:
            break
        genes = np.concatenate([genes, space.sample(count - len(genes), rng)])
    return genes


def full_profile(space: Space, runtime: Runtime, networks: int) -> DeviceProfile:
    """Measure a profile that covers every architecture of a space, so that it can be used on another machine."""
    profile = measure_profile(space, runtime, networks, space.reachable_blocks())
    profile.resolutions = tuple(sorted({space.input_size(row) for row in space.sample(1000, np.random.default_rng(0))}))
    profile.widths = space.searched_axes().get("width")
    return profile


def is_noisy(profile: DeviceProfile) -> bool:
    """Return whether a profile's repeated timings disagreed. Without repeats, a poor fit is the only sign of noise."""
    return _fits_poorly(profile) if profile.spread is None else profile.spread > NOISY_SPREAD


def _fits_poorly(profile: DeviceProfile) -> bool:
    allowed = POOR_FIT_WITHOUT_BLOCKS if profile.fingerprint and profile.method == "networks" else POOR_FIT
    return (profile.error or 0) > allowed


def warn_if_unreliable(profile: DeviceProfile, remedy: str = "Time it again when it is idle") -> None:
    """Warn if a profile's timings were noisy, or its predictions are poor."""
    error = f"estimates are off by {profile.error or 0:.0%}"
    if is_noisy(profile):
        spread = "" if profile.spread is None else f"repeats differ by {profile.spread:.0%}, and "
        log.warning("the timings of %s are too noisy to trust: %s%s. %s", profile.device, spread, error, remedy)
    elif _fits_poorly(profile):
        log.warning("predicted latency on %s is rough: the timings were steady, but %s", profile.device, error)


def stopwatch_for(runtime: Runtime, reference_ms: float | None = None) -> Stopwatch:
    """Return a stopwatch whose reference call is a fixed small network in `runtime`."""
    return Stopwatch(_layers_call(REFERENCE_LAYERS, REFERENCE_INPUT, runtime), reference_ms)


def time_with_retries(watch: Stopwatch, calls: Sequence[Call], rounds: TimingRounds) -> list[Timing]:
    """Time calls, and again those whose timing was noisy. Each keeps its timing with the least spread."""
    timings = watch.time(calls, rounds)
    for _ in range(RETRIES):
        if noisy := [index for index, timing in enumerate(timings) if timing.spread > NOISY_SPREAD]:
            for index, again in zip(noisy, watch.time([calls[index] for index in noisy], rounds), strict=True):
                timings[index] = min(timings[index], again, key=lambda timing: timing.spread)
    return timings


def _layers_call(layers: Stage, shape: Shape, runtime: Runtime) -> Call:
    return runtime.timed_call(single_block(Block(op("timed", *layers), shape)))


def add_blocks(profile: DeviceProfile, blocks: Iterable[Block]) -> bool:
    """Time the blocks that a profile lacks and add them to it. Return whether there were any."""
    missing = [block for block in blocks if block.key not in profile.blocks and profile.method == "blocks"]
    if missing:
        times, contention = _time_blocks(missing, profile.runtime, profile.calm_ms)
        profile.blocks, profile.spread = profile.blocks | times, max(profile.spread or 0, contention)
    return bool(missing)


def _time_blocks(blocks: list[Block], runtime: Runtime, reference_ms: float | None) -> tuple[dict[str, float], float]:
    """Return each block's milliseconds by its key, and the fraction that other programs added meanwhile."""
    if not blocks:
        return {}, 0
    watch = stopwatch_for(runtime, reference_ms)
    return interpolated_times(blocks, lambda subset: _time_alone(subset, runtime, watch)), watch.contention()


def _time_alone(blocks: list[Block], runtime: Runtime, watch: Stopwatch) -> list[float]:
    # Shuffled, so that a group which ran a little slow does not hold all the blocks of one resolution.
    shuffled = random.Random(0).sample(blocks, len(blocks))
    with runtime.timing(), progress("Timing blocks", len(blocks)) as advance:

        def prepare(block: Block) -> Call:
            advance(1)
            return _layers_call(sum(block.op.stages, ()), block.input, runtime)

        rounds = SUMMED_BLOCK_ROUNDS if len(blocks) > BLOCKS_PER_GROUP else REPEATED_BLOCK_ROUNDS
        timings = dict(zip(shuffled, watch.time_each(shuffled, prepare, BLOCKS_PER_GROUP, rounds), strict=True))
        # A network pays a call's overhead once, and not for each block.
        overhead = watch.time([_layers_call((Conv(1),), Shape(1, 1, 1), runtime)], rounds)[0].milliseconds
    return [max(timings[block].milliseconds - overhead, 0) for block in blocks]


def time_networks(
    space: Space, genes: Genes, runtime: Runtime, watch: Stopwatch, rounds: TimingRounds = NETWORK_ROUNDS
) -> list[Timing]:
    """Time each architecture of a batch whole, with random weights."""
    with runtime.timing(), progress("Timing whole networks", len(genes)) as advance:

        def prepare(row: Genes) -> Call:
            advance(1)
            return runtime.timed_call(untrained(space.layout(row), row))

        return watch.time_each(list(genes), prepare, NETWORKS_PER_GROUP, rounds)


def used_blocks(space: Space, genes: Genes) -> list[Block]:
    """Return the blocks of a batch of architectures, without the identities."""
    blocks = []
    for layout, rows in space.groups(genes):
        ids = np.unique(layout.block_ids(genes[rows]))
        blocks += [layout.blocks[index] for index in ids[ids < len(layout.blocks)]]
    return [block for block in blocks if block.layers]
