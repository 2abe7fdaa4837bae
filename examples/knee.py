"""A selector of your own: `archfront search --selector examples.knee:Knee`, from the repository's root."""

import moocore
import numpy as np


class Knee:
    """Starts from the best compromise, and then keeps each time the point that the kept ones cover least."""

    def select(self, objectives: np.ndarray, keep: int) -> list[int]:
        span = np.ptp(objectives, axis=0)
        scaled = (objectives - objectives.min(axis=0)) / np.where(span > 0, span, 1)
        ranks = moocore.pareto_rank(scaled)
        kept = [int(scaled.sum(axis=1).argmin())]
        while len(kept) < keep:
            lead = (scaled[kept][:, None] - scaled).max(axis=2).min(axis=0)
            lead[kept] = -np.inf
            kept.append(int((lead - 2 * ranks).argmax()))
        return kept
