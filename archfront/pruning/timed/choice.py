"""Decide whether a search has a time budget, and which model it adapts at which resolution."""

import gc
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from archfront.common.amounts import duration_text
from archfront.common.errors import InputError
from archfront.common.messages import notice
from archfront.common.sizes import ImageSize, size_text
from archfront.datasets.images import Data
from archfront.datasets.unlabelled import unlabelled_files
from archfront.problem.config import EXPENSIVE
from archfront.problem.evaluator import Evaluator
from archfront.problem.feasibility import meets_cheap_limits
from archfront.problem.options import RunOptions
from archfront.problem.problem import Problem
from archfront.pruning.architecture import PrunedArch, unpruned_arch
from archfront.pruning.first_generation import GRID_CONFIGS
from archfront.pruning.resources import training_dtype
from archfront.pruning.session import PruningSession
from archfront.pruning.space import Pretrained
from archfront.pruning.timed.budget import overhead_seconds
from archfront.pruning.timed.space import ADAPTED, Adapted, one_size_smaller
from archfront.pruning.timm_checkpoints import load_models
from archfront.reports.headroom import ERROR_EXPONENT, SATURATED_PASSES
from archfront.weights.timm_teacher import require_teacher

MANY_IMAGES = 2000
"""A larger training set has a time budget by default."""
SECONDS_PER_IMAGE, LEAST_DEFAULT, MOST_DEFAULT, WITH_UNLABELLED = 0.018, 8 * 60, 15 * 60, 10 * 60
ADAPTING_SHARE = 0.6
"""The share of the time for training that goes to adapting the model."""
TRAINING_FACTORS = {torch.float32: 1.7, torch.bfloat16: 1.1}
"""Training on an image takes about this many times as long as decoding and scoring it for the first time."""
CAPACITY_EXPONENT = 0.3
"""Of two models that are equally good when frozen, the one with more parameters gains more from training."""
MACS_PER_PIXEL = 2200
"""What a pixel costs beside the convolutions: its augmentation, and the activations that follow from it."""
PROBE_SIDE, STARTING_SECONDS = 128, 40
SECONDS_PER_GENERATION, MOST_GENERATIONS = 500, 6


def timed_options(options: RunOptions, problem: Problem, evaluator: Evaluator) -> dict[str, Any]:
    """Return the time, space, resolutions and generations of a search with a time budget; nothing for one without."""
    space, data = problem.space, problem.context.data
    assert isinstance(space, Pretrained)
    assert data
    photos = _unlabelled_count(options)
    if not (seconds := options.time or _default_time(options, data, is_needed=space.needs_time)):
        return {}
    if flag := _conflicting_flag(options):
        raise InputError(f"{flag} does not go with --time or --unlabelled, which adapt a model and train its winners")
    chosen: dict[str, Any] = {"time": seconds, "work": tuple(each for each in options.work if each.time <= seconds)}
    if not (options.budget or options.iterations):
        chosen["iterations"] = min(MOST_GENERATIONS, max(1, round(seconds / SECONDS_PER_GENERATION)))
    if isinstance(space, Adapted):
        return chosen
    candidates = _candidates(space, problem, evaluator, is_size_given=bool(options.resolution))
    evaluations = (options.population or EXPENSIVE.population) * chosen.get("iterations", options.iterations or 1)

    def passes(seconds_per_image: float) -> float:
        spare = seconds - STARTING_SECONDS - overhead_seconds(data, seconds_per_image, evaluations)
        seconds_per_pass = TRAINING_FACTORS[training_dtype()] * seconds_per_image * (len(data.train) + photos)
        return ADAPTING_SHARE * spare / seconds_per_pass

    arch = _most_promising(candidates, space, data, options.weights, passes)
    # The sessions that tried the models hold their images, and refer to themselves.
    gc.collect()
    notice(f"in {duration_text(seconds)}, {arch.model} at {size_text(arch.resolution)} px is the model to adapt")
    return chosen | {"space": ADAPTED + arch.model, "resolution": options.resolution or _sizes_up_to(arch, space)}


def _conflicting_flag(options: RunOptions) -> str | None:
    given = {
        "--epochs": options.epochs is not None,
        "--start-from": options.start_from,
        "--winners 0": options.winners == 0,
    }
    return next((flag for flag, is_given in given.items() if is_given), None)


def _unlabelled_count(options: RunOptions) -> int:
    if options.teacher:
        require_teacher(options.teacher)
        if not options.unlabelled:
            raise InputError("--teacher labels the photos of --unlabelled, so give that too")
    return len(unlabelled_files(options.unlabelled)) if options.unlabelled else 0


def _default_time(options: RunOptions, data: Data, *, is_needed: bool) -> float | None:
    """Return the seconds of a search without `--time`. One whose work the user has set gets none."""
    is_sized = options.budget or options.iterations or _conflicting_flag(options)
    if not (options.unlabelled or is_needed or (len(data.train) > MANY_IMAGES and not is_sized)):
        return None
    least = WITH_UNLABELLED if options.unlabelled else LEAST_DEFAULT
    seconds = 60.0 * round(min(MOST_DEFAULT, max(least, SECONDS_PER_IMAGE * len(data.train))) / 60)
    notice(f"--time defaults to {duration_text(seconds)} for these images")
    return seconds


def _candidates(space: Pretrained, problem: Problem, evaluator: Evaluator, *, is_size_given: bool) -> list[PrunedArch]:
    """Return the unpruned models that light pruning brings within the limits, or else the smallest."""
    images = space.images[-1:] if is_size_given else space.images
    unpruned = [unpruned_arch(model, image) for image in images for model in space.models]
    light = [arch._replace(configs=(GRID_CONFIGS[-1],) * (len(arch.configs) - 2)).canonical() for arch in unpruned]
    is_within = meets_cheap_limits(problem, evaluator, space.encode(light))
    within = [arch for arch, is_kept in zip(unpruned, is_within, strict=True) if is_kept]
    return within or [min(unpruned, key=lambda arch: _cost(space, arch))]


def _most_promising(
    candidates: list[PrunedArch], space: Pretrained, data: Data, weights: str | None, passes: Callable[[float], float]
) -> PrunedArch:
    """Choose the model at one size, and then its size, by frozen accuracy, parameters and the time for training.

    `passes` gives the passes over the images that a model can have, from the seconds in which it scores one.
    """
    if len(candidates) == 1:
        return candidates[0]
    session = PruningSession(load_models(space.models, weights), data, space.images[-1])
    session.choose_fit()

    def errors(archs: list[PrunedArch]) -> list[float]:
        # Odds, since a frozen model with few images a class is so often wrong that plain errors all look alike.
        return [100 / max(scores.top1, 1e-6) - 1 for scores in session.search_scores(archs)]

    def best(archs: list[PrunedArch]) -> PrunedArch:
        counts = np.array([passes(seconds_per_cost * _cost(space, arch)) for arch in archs])
        if counts.max() <= 0:
            return archs[counts.argmax()]
        archs = [arch for arch, count in zip(archs, counts, strict=True) if count > 0]
        training = counts[counts > 0].clip(max=SATURATED_PASSES) ** ERROR_EXPONENT
        capacity = space.summed(lambda block: block.params)(space.encode(archs)) ** CAPACITY_EXPONENT
        return archs[np.argmin(errors(archs) / (training * capacity))]

    by_size = sorted(candidates, key=lambda arch: -abs(arch.image.elements - arch.image.channels * PROBE_SIDE**2))
    probes = list({arch.model: arch for arch in by_size}.values())
    began = time.monotonic()
    errors(probes)
    scored = sum(images.cached_count for images in (session.train, session.validation) if images)
    seconds_per_cost = (time.monotonic() - began) / scored / sum(_cost(space, arch) for arch in probes)
    model = best(probes).model
    return best([arch for arch in candidates if arch.model == model])


def _cost(space: Pretrained, arch: PrunedArch) -> float:
    """Return the work of training on one image, in MACs of a forward pass."""
    macs = float(space.summed(lambda block: block.macs)(space.encode([arch]))[0])
    return macs + MACS_PER_PIXEL * arch.image.height * arch.image.width


def _sizes_up_to(arch: PrunedArch, space: Pretrained) -> tuple[ImageSize, ...]:
    """Return the space's sizes up to the adapted one, and the smaller one at which its training begins."""
    side = arch.image.height
    sizes = {image.height for image in space.images if image.height <= side}
    return tuple(sorted(sizes | {one_size_smaller(arch.image).height}))
