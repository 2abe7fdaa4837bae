"""Whether a run's first winner is better than a whole pretrained model would have been."""

from math import sqrt
from statistics import NormalDist

import numpy as np

from archfront.common.amounts import readable
from archfront.store.records import UncutModel
from archfront.store.run import StoredRun
from archfront.tables.writer import Columns

Z = NormalDist().inv_cdf(0.975)


def measured_ms(run: StoredRun, arch: str) -> float:
    """On the run's own device where that is this machine, and otherwise on the machine that built it."""
    timed = run.results.timed.get(arch, {})
    here = (name for name in run.latencies if name in timed and run.plan.profiles[name].fingerprint)
    return next((timed[name] for name in here), run.results.built[arch].this_machine_ms)


def baselines_table(run: StoredRun) -> Columns:
    models = run.results.uncut
    table: Columns = {
        name: [getattr(each, name) for each in models] for name in ("model", "resolution", "tuned", "top1")
    }
    return table | {
        "latency_measured": [measured_ms(run, each.arch) for each in models],
        "arch": [each.arch for each in models],
    }


def verdict(run: StoredRun) -> str | None:
    """Beside the most accurate whole model that meets the limits, or the most accurate of all where none does."""
    first = next(iter(run.results.winners), "")
    trained = run.results.trained.get(first)
    if not trained or not trained.answers or not run.results.uncut or not run.was_searched_on(trained):
        return None
    within = [each for each in run.results.uncut if _meets_limits(run, each)]
    rival = max(within or run.results.uncut, key=lambda each: (each.top1, -measured_ms(run, each.arch)))
    own_ms, rival_ms = measured_ms(run, first), measured_ms(run, rival.arch)
    scope = "" if len(within) == len(run.results.uncut) else " within the limits" if within else ", over the limits"
    opening = f"Winner 1 has a top-1 of {trained.top1:.1f}% on {trained.images} test images, in {readable(own_ms)} ms"
    name = f"{rival.model} at {rival.resolution} px, {'fine-tuned' if rival.tuned else 'frozen'}"
    if rival.arch == first and rival.predicted == trained.answers.predicted:
        return f"{opening}: it is the whole of {name}, since no cut of a model was better."
    labels = np.array(trained.answers.labels)
    lead, margin = paired_difference(labels == trained.answers.predicted, labels == rival.predicted)
    accuracy = "no clear difference" if abs(lead) <= margin else "more accurate" if lead > 0 else "less accurate"
    speed = f"{rival_ms / own_ms:.1f} times as fast" if own_ms <= rival_ms else f"{own_ms / rival_ms:.1f} times as slow"
    return (
        f"{opening}: {speed} as the best whole model{scope} ({name}: {rival.top1:.1f}% in {readable(rival_ms)} ms), "
        f"and {lead:+.1f} ± {margin:.1f} points at 95% confidence, which is {accuracy}."
    )


def paired_difference(own_hits: np.ndarray, other_hits: np.ndarray) -> tuple[float, float]:
    """In points, with the margin of Bonett and Price (2012), which stays honest where few answers differ."""
    gained, lost = int((own_hits & ~other_hits).sum()), int((other_hits & ~own_hits).sum())
    count = len(own_hits) + 2
    variance = ((gained + lost + 2) / count - ((gained - lost) / count) ** 2) / count
    return 100 * (gained - lost) / len(own_hits), 100 * Z * sqrt(variance)


def _meets_limits(run: StoredRun, model: UncutModel) -> bool:
    row = run.row_of.get(model.arch)
    return row is not None and not run.goal.violation(run.best_known()[[row]])[0]
