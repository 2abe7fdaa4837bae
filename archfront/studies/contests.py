"""One selector on one problem with one seed, and what is measured of it."""

import time
import tracemalloc
from collections.abc import Callable

import moocore
import numpy as np
from pydantic import BaseModel, ConfigDict
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.distance import pdist
from threadpoolctl import threadpool_limits

from archfront.evolution.arrays import Costs
from archfront.evolution.goal import Batch, joined
from archfront.evolution.hypervolume import hypervolume
from archfront.evolution.loop import Search
from archfront.evolution.pareto import non_dominated
from archfront.evolution.screens.gain import GainScreen
from archfront.evolution.selectors.catalogue import SCREENED, SelectorSettings
from archfront.studies.arenas import Arena

CURVE_POINTS = 10
UNIFORM_POINTS = 500
# Estimates of one comparison share their sample of directions, so differences are surer than the values.
EFFORT = 1 / 8


class Contest(BaseModel):
    """A finished run, as it is stored. Points are on the problem's scale."""

    model_config = ConfigDict(extra="forbid")

    version: int = 1
    figures: dict[str, float | None]
    is_exact: bool
    evaluations: int
    curve: list[tuple[int, float]]
    population: list[list[float]]


def search_contest(arena: Arena, selector: SelectorSettings, population: int, budget: int, seed: int) -> Contest:
    def new_search() -> Search:
        screen = GainScreen(arena.goal) if selector.selector in SCREENED else None
        return Search(arena.variation, selector.make_selector(seed), population, seed, screen=screen)

    with threadpool_limits(1, "blas"):
        # The first generations run once beforehand, so that imports and caches cost no selector anything.
        first = list(new_search().run(arena.evaluate, 2 * population))
        search, began = new_search(), time.perf_counter()
        batches = list(search.run(arena.evaluate, budget))
        seconds = time.perf_counter() - began
        peak = _peak_megabytes(lambda: _replay(new_search(), [*first[:1], *batches[1:][-2:]]))
    assert search.population is not None
    ends = np.unique(np.linspace(1, len(batches), CURVE_POINTS).round()).astype(int)[:-1]
    parts = [joined(batches[:end]) for end in ends]
    curve = [(len(part.genes), hypervolume(arena.scaled(part), effort=EFFORT / 8).value) for part in parts]
    everything = joined(batches)
    outcome = _outcome(arena.scaled(everything), arena.scaled(search.population), len(everything.genes), seconds, peak)
    outcome.curve[:0] = curve
    if arena.true_front is not None and len(found := arena.scaled(everything)):
        outcome.figures["igd_plus"] = float(moocore.igd_plus(found[non_dominated(found)], ref=arena.true_front))
    return outcome


def uniform_points(count: int, seed: int) -> Costs:
    return np.random.default_rng([seed, count]).random((UNIFORM_POINTS, count))


def uniform_contest(count: int, selector: SelectorSettings, keep: int, seed: int) -> Contest:
    """The experiment of the A* paper: one pick from uniform points."""
    points = uniform_points(count, seed)
    selector.make_selector(seed)(points, keep)
    began = time.perf_counter()
    kept = points[selector.make_selector(seed)(points, keep)]
    seconds = time.perf_counter() - began
    outcome = _outcome(
        kept, kept, UNIFORM_POINTS, seconds, _peak_megabytes(lambda: selector.make_selector(seed)(points, keep))
    )
    outcome.figures["area_3d"] = hull_area(kept[:, :3])
    return outcome


def hull_area(points: Costs) -> float | None:
    """Our reading of the paper's "3D area": the surface area of the convex hull of the first three objectives."""
    try:
        return float(ConvexHull(points).area) if points.shape[1] == 3 else None
    except QhullError:
        return None


def _outcome(found: Costs, final: Costs, evaluations: int, seconds: float, peak: float) -> Contest:
    volume, of_final = hypervolume(found, effort=EFFORT), hypervolume(final, effort=EFFORT)
    figures = {
        "hypervolume": volume.value,
        "final_hypervolume": of_final.value,
        "igd_plus": None,
        "spread": float(pdist(final).mean()) if len(final) > 1 else None,
        "distance_to_ideal": float(np.linalg.norm(final, axis=1).mean()) if len(final) else None,
        "seconds": seconds,
        "peak_mb": peak,
    }
    curve = [(evaluations, volume.value)]
    return Contest(
        figures=figures,
        is_exact=volume.exact and of_final.exact,
        evaluations=evaluations,
        curve=curve,
        population=final.round(4).tolist(),
    )


def _replay(search: Search, batches: list[Batch]) -> None:
    for batch in batches:
        search.absorb(batch)
    search.propose()


def _peak_megabytes(work: Callable[[], object]) -> float:
    """Apart from the timed run, since tracing slows it."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()
