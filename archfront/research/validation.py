"""Measure how well training-free scores rank a table of trained networks."""

import shlex
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from archfront.common.errors import InputError, unknown_name
from archfront.common.executors import Executor
from archfront.common.messages import log, notice
from archfront.network.layout import Genes
from archfront.objectives.graph import GRAPH_SCORES
from archfront.objectives.objective import Objective, Values
from archfront.problem.evaluator import Evaluator
from archfront.problem.options import ProblemOptions
from archfront.problem.resolve import scoring_problem
from archfront.research.statistics import Estimate, kendall, spearman
from archfront.research.validation_verdict import Contrast, against_params, verdict_lines
from archfront.spaces.catalogue import find_space
from archfront.spaces.space import Space
from archfront.tables.architectures import ArchitectureTable
from archfront.tables.directions import is_accuracy_name, is_error_name
from archfront.tables.table import normalised_name
from archfront.tables.writer import Columns

BASELINES = ("params", "macs")
USER_KINDS = ("table", "custom")
TOP_SHARE = 0.1
MIN_NETWORKS = 10
MIN_BANDS, MAX_BANDS, BAND_SIZE = 5, 50, 30
DRAWS, REPEATS = (100, 200), 100
ESTIMATE_SUFFIXES = ("", "_low", "_high")
"""The column suffixes of an estimate and of its interval's ends."""


@dataclass
class Validation:
    """The accuracy and the scores of a set of networks, and the tables that are computed from them."""

    space: Space
    genes: Genes
    accuracy: Values
    scores: dict[str, Values]
    """Each score's values, signed so that more is better. `params` and `macs` are left positive."""
    seconds: dict[str, float]
    """The time that each score takes for one network."""
    accuracy_sign: int = 1
    """-1 if the table's column is an error, which `accuracy` holds negated, and otherwise 1."""

    def correlations(self) -> Columns:
        """Tabulate each score's rank correlations with accuracy: overall, in the top 10%, and at equal MACs."""
        top = _top_weights(self.accuracy) > 0
        bands = _macs_bands(self.scores["macs"])
        rows = []
        for name, values in self.scores.items():
            row: dict[str, Any] = {"score": name, "networks": len(values)}
            for label, correlate in (("spearman", spearman), ("kendall", kendall)):
                by_band = [(len(band), *correlate(values[band], self.accuracy[band])) for band in bands]
                estimates = {
                    label: correlate(values, self.accuracy),
                    f"top10_{label}": correlate(values[top], self.accuracy[top]),
                    f"equal_macs_{label}": _mean_of_bands(by_band),
                }
                for column, estimate in estimates.items():
                    row |= {column + suffix: value for suffix, value in zip(ESTIMATE_SUFFIXES, estimate, strict=True)}
            rows.append(row)
        return {name: [row[name] for row in rows] for name in rows[0]}

    @cached_property
    def _contrasts(self) -> list[Contrast]:
        return against_params(self.scores, self.accuracy)

    def against_params(self) -> Columns:
        """Tabulate how far each score's Kendall τ exceeds that of the parameter count."""
        rows = [(item.score, item.kendall.value, *item.gain, item.verdict) for item in self._contrasts]
        return _columns(("score", "kendall", "difference", "difference_low", "difference_high", "verdict"), rows)

    def verdict(self) -> list[str]:
        """Return the findings as sentences. `macs` is a baseline too, and is judged only if there is no other score."""
        judged = [contrast for contrast in self._contrasts if contrast.score not in BASELINES] or self._contrasts
        return verdict_lines(judged, kendall(self.scores["params"], self.accuracy), len(self.accuracy))

    def between_scores(self) -> Columns:
        """Tabulate Spearman's ρ between every pair of scores."""
        columns = {
            name: [spearman(values, other).value for other in self.scores.values()]
            for name, values in self.scores.items()
        }
        return {"score": list(self.scores)} | columns

    def operation_bias(self) -> Columns:
        """Tabulate each operation's share in the top 10% by each score, and the l1 distance from those by accuracy."""
        names, counts = _operation_counts(self.space, self.genes)
        shares = np.array([_top_weights(values) @ counts for values in (self.accuracy, *self.scores.values())])
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
        bias = np.abs(shares - shares[0]).sum(axis=1)
        return {"score": ["accuracy", *self.scores], "bias": bias.tolist()} | _columns(names, shares.tolist())

    def random_search(self, watts: float | None, seed: int) -> Columns:
        """Tabulate the accuracy and cost of taking the best-scoring of N random networks (NASGraph's Algorithm 2)."""
        rng, rows = np.random.default_rng(seed), []
        for draws in DRAWS:
            drawn = np.array(
                [rng.choice(len(self.genes), draws, replace=draws > len(self.genes)) for _ in range(REPEATS)]
            )
            for name, values in (("accuracy", self.accuracy), *self.scores.items()):
                found = self.accuracy[drawn[np.arange(REPEATS), values[drawn].argmax(axis=1)]]
                seconds = draws * self.seconds.get(name, np.nan)
                rows.append((name, draws, found.mean(), found.std(ddof=1), seconds, seconds * (watts or np.nan)))
        return _columns(("score", "draws", "accuracy", "deviation", "seconds", "joules"), rows)


def validate_scores(
    options: ProblemOptions,
    file: ArchitectureTable,
    column: int,
    sample: int | None,
    minimized: Sequence[str],
    executor: Executor,
) -> Validation:
    """Score the distinct architectures of a table, or a random `sample` of them, whose accuracy is in `column`.

    `options.maximize` and `minimized` may name the user's own scores, and the accuracy's column.
    """
    names = tuple(dict.fromkeys([*(options.objectives or _default_scores(options, file)), *BASELINES]))
    title, maximized = file.table.header[column], options.maximize
    if both := set(map(normalised_name, maximized)) & set(map(normalised_name, minimized)):
        raise InputError(f"{min(both)} is named in both --maximize and --minimize")
    maximized_scores = tuple(
        name for name in maximized if normalised_name(name) != normalised_name(title) or name in names
    )
    problem, genes = scoring_problem(options.changed(objectives=names, maximize=maximized_scores), file)
    user_scores = [name for name in problem.parts if problem.objective(name).info.kind in USER_KINDS]
    if unknown := [
        name for name in minimized if name not in user_scores and normalised_name(name) != normalised_name(title)
    ]:
        raise InputError(f"--minimize: {unknown_name('column or function', unknown[0], [title, *user_scores])}")
    declared = [name for name in user_scores if problem.objective(name).declares_direction]
    if contrary := [name for name in declared if name in minimized and problem.objective(name).info.maximize]:
        raise InputError(f"{contrary[0]} is named in --minimize, but declares maximize = True")
    _note_assumed_directions(
        [name for name in user_scores if name not in (*problem.config.maximize, *minimized, *declared)], names
    )
    sign = _accuracy_sign(title, maximized, minimized)
    accuracy = file.table.numbers(column, allow_missing=True) * sign
    if missing := int(np.isnan(accuracy).sum()):
        notice(f"{missing} rows have no accuracy, and are left out")
    genes, repeats = np.unique(genes[~np.isnan(accuracy)], axis=0, return_inverse=True)
    accuracy = np.bincount(repeats, accuracy[~np.isnan(accuracy)]) / np.bincount(repeats)
    rows = np.sort(np.random.default_rng(options.seed).permutation(len(genes))[:sample])
    if len(rows) < MIN_NETWORKS:
        raise InputError(
            f"a correlation needs {MIN_NETWORKS} or more different architectures, and there are {len(rows)}"
        )
    genes, accuracy = genes[rows], accuracy[rows]

    scores, seconds = _timed_scores(Evaluator(executor, lambda _: genes), problem.objectives, genes, minimized)
    scored = np.isfinite([scores[name] for name in problem.names]).all(axis=0)
    if scored.sum() < MIN_NETWORKS:
        raise InputError(
            f"only {scored.sum()} of the architectures have every score, and a correlation needs {MIN_NETWORKS}"
        )
    kept = {name: scores[name][scored] for name in problem.names}
    return Validation(problem.space, genes[scored], accuracy[scored], kept, seconds, sign)


def _timed_scores(
    evaluator: Evaluator, objectives: Sequence[Objective], genes: Genes, minimized: Sequence[str]
) -> tuple[dict[str, Values], dict[str, float]]:
    """Return each objective's values, signed so that more is better, and its seconds for one network."""
    scores: dict[str, Values] = {}
    seconds: dict[str, float] = {}

    def measure(objective: Objective) -> None:
        if objective.name in scores:
            return
        for part in objective.parts:
            measure(part)
        if not objective.is_expensive:
            # Warm the per-block caches, which are not a cost of scoring one network.
            evaluator.values(objective, genes)
        start = time.perf_counter()
        values, errors = evaluator([objective], genes)
        elapsed = (time.perf_counter() - start) / len(genes)
        seconds[objective.name] = elapsed + sum(seconds[part.name] for part in objective.parts)
        has_direction = objective.name in minimized or objective.declares_direction
        keeps_sign = objective.info.kind in ("exact", "measured", *USER_KINDS) and not has_direction
        scores[objective.name] = values[:, 0] * (1 if keeps_sign else -objective.info.sign)
        for reason, count in Counter(filter(None, errors)).most_common(1):
            log.warning("%d networks are left out of every figure: %s", count, reason)

    for objective in objectives:
        measure(objective)
    return scores, seconds


def _default_scores(options: ProblemOptions, file: ArchitectureTable) -> tuple[str, ...]:
    qualities = find_space(options.space or file.space_name).quality_objectives
    return (*GRAPH_SCORES, "darts_score") if "darts_score" in qualities else GRAPH_SCORES


def _accuracy_sign(title: str, maximized: Sequence[str], minimized: Sequence[str]) -> int:
    """Return -1 if the accuracy's column is minimised, by a flag or by a name such as `error`, and otherwise 1."""
    if normalised_name(title) in map(normalised_name, maximized):
        return 1
    if normalised_name(title) in map(normalised_name, minimized):
        return -1
    quoted = shlex.quote(title)
    if not is_error_name(title):
        return 1
    if is_accuracy_name(title):
        raise InputError(f"say which way the column {title!r} points: --maximize {quoted} or --minimize {quoted}")
    notice(f"{title} is taken as an error, of which less is better, and is negated; if not, add --maximize {quoted}")
    return -1


def _note_assumed_directions(undeclared: Sequence[str], scores: Sequence[str]) -> None:
    """Tell the user which direction is assumed for each of their scores that declares none."""
    summed = {part.strip() for score in scores if score not in undeclared for part in score.split("+")}
    for name in undeclared:
        if name in scores and name not in BASELINES:
            notice(f"more {name} is taken to be better; if less is, add --minimize {shlex.quote(name)}")
        if name in summed:
            notice(f"in a rank sum less {name} is taken to be better; if more is, add --maximize {shlex.quote(name)}")


def _top_weights(values: Values) -> Values:
    """Return each row's weight in the top 10%: 1 inside it, 0 outside, and an equal share for ties at its threshold."""
    count = max(1, round(TOP_SHARE * len(values)))
    threshold = np.sort(values)[-count]
    above, tied = values > threshold, values == threshold
    return np.where(tied, (count - above.sum()) / tied.sum(), above)


def _macs_bands(macs: Values) -> list[NDArray[np.intp]]:
    """Group row indexes into bands of similar MACs, keeping equal MACs together.

    The result is empty if there would be too few bands to control for size.
    """
    count = min(MAX_BANDS, len(macs) // BAND_SIZE)
    if count < MIN_BANDS:
        return []
    edges = np.quantile(macs, np.linspace(0, 1, count, endpoint=False), method="lower")
    band_of_row = np.searchsorted(edges, macs, side="right")
    return [np.flatnonzero(band_of_row == band) for band in np.unique(band_of_row)]


def _mean_of_bands(bands: Sequence[tuple[float, ...]]) -> Estimate:
    """Return the size-weighted mean of (size, value, low, high) rows. A band with a constant score counts as 0."""
    if not bands:
        return Estimate(np.nan, np.nan, np.nan)
    sizes, values, low, high = np.nan_to_num(bands).T
    weights = sizes / sizes.sum()
    mean, margin = weights @ values, np.linalg.norm(weights * (high - low)) / 2
    return Estimate(mean, mean - margin, mean + margin)


def _columns(names: Sequence[str], rows: Sequence[Sequence[Any]]) -> Columns:
    return {name: [row[index] for row in rows] for index, name in enumerate(names)}


def _operation_counts(space: Space, genes: Genes) -> tuple[list[str], Values]:
    """Return the operations' names, and their counts as an [architectures, operations] array.

    Each gene's choice counts once, however often its cell repeats.
    """
    counts: list[Counter[str]] = []
    for row in genes:
        layout = space.layout(row)
        chosen = {
            step.gene: block.op.name for step, block in zip(layout.steps, layout.resolve(row), strict=True) if block
        }
        counts.append(Counter(name for gene, name in chosen.items() if gene is not None))
    names = sorted(set().union(*counts))
    return names, np.array([[count[name] for name in names] for count in counts], dtype=float)
