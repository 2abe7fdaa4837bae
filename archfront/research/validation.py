"""How well training-free scores rank a table of trained networks."""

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
from archfront.common.messages import log, notice
from archfront.network.layout import Genes
from archfront.objectives.graph import GRAPH_SCORES
from archfront.objectives.objective import Objective, Values
from archfront.problem.evaluator import Evaluator
from archfront.problem.from_settings import scoring_problem
from archfront.problem.settings import ProblemSettings
from archfront.research.statistics import kendall, spearman
from archfront.research.validation_verdict import Contrast, against_params, verdict_lines
from archfront.spaces.catalogue import find_space
from archfront.spaces.space import Space
from archfront.tables.architectures import ArchitectureTable
from archfront.tables.directions import says_accuracy, says_error
from archfront.tables.table import folded
from archfront.tables.writer import Columns

YARDSTICKS = ("params", "macs")
OWN_KINDS = ("table", "custom")
TOP_SHARE, FEWEST = 0.1, 10
FEWEST_BANDS, BANDS, BAND_SIZE = 5, 50, 30
DRAWS, REPEATS = (100, 200), 100


@dataclass
class Validation:
    space: Space
    genes: Genes
    accuracy: Values
    scores: dict[str, Values]
    """Signed so that more is better; for `params` and `macs`, larger."""
    seconds: dict[str, float]
    """To score one network."""
    accuracy_sign: int = 1
    """-1 where `accuracy` is the table's column negated."""

    def correlations(self) -> Columns:
        top = _top(self.accuracy) > 0
        bands = _bands(self.scores["macs"])
        rows = []
        for name, values in self.scores.items():
            row: dict[str, Any] = {"score": name, "networks": len(values)}
            for correlate in (spearman, kendall):
                label = correlate.__name__
                for prefix, rows_used in (("", slice(None)), ("top10_", top)):
                    estimate = correlate(values[rows_used], self.accuracy[rows_used])
                    row |= {
                        f"{prefix}{label}{end}": value
                        for end, value in zip(("", "_low", "_high"), estimate, strict=True)
                    }
                row |= _mean_of_bands(
                    f"equal_macs_{label}",
                    [(len(band), *correlate(values[band], self.accuracy[band])) for band in bands],
                )
            rows.append(row)
        return {name: [row[name] for row in rows] for name in rows[0]}

    @cached_property
    def _contrasts(self) -> list[Contrast]:
        return against_params(self.scores, self.accuracy)

    def against_params(self) -> Columns:
        rows = [(each.score, each.kendall.value, *each.gain, each.verdict) for each in self._contrasts]
        names = ("score", "kendall", "difference", "difference_low", "difference_high", "verdict")
        return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))

    def verdict(self) -> list[str]:
        """Sentences on the scores. `macs` is a yardstick too, and is judged only where there is no score."""
        judged = [each for each in self._contrasts if each.score not in YARDSTICKS] or self._contrasts
        return verdict_lines(judged, kendall(self.scores["params"], self.accuracy), len(self.accuracy))

    def between_scores(self) -> Columns:
        columns = {
            name: [spearman(values, other).value for other in self.scores.values()]
            for name, values in self.scores.items()
        }
        return {"score": list(self.scores)} | columns

    def operation_bias(self) -> Columns:
        """The operations of the top 10% by each score, and their l1 distance from those of the truly best 10%."""
        names, counts = _operation_counts(self.space, self.genes)
        shares = np.array([_top(values) @ counts for values in (self.accuracy, *self.scores.values())])
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-12)
        bias = np.abs(shares - shares[0]).sum(axis=1)
        return {"score": ["accuracy", *self.scores], "bias": bias.tolist()} | dict(
            zip(names, shares.T.tolist(), strict=True)
        )

    def random_search(self, watts: float | None, seed: int) -> Columns:
        """The paper's Algorithm 2: of N networks drawn at random, take the one with the highest score."""
        rng, rows = np.random.default_rng(seed), []
        for draws in DRAWS:
            drawn = np.array(
                [rng.choice(len(self.genes), draws, replace=draws > len(self.genes)) for _ in range(REPEATS)]
            )
            for name, values in (("accuracy", self.accuracy), *self.scores.items()):
                found = self.accuracy[drawn[np.arange(REPEATS), values[drawn].argmax(axis=1)]]
                seconds = draws * self.seconds.get(name, np.nan)
                rows.append((name, draws, found.mean(), found.std(ddof=1), seconds, seconds * (watts or np.nan)))
        return dict(
            zip(
                ("score", "draws", "accuracy", "deviation", "seconds", "joules"),
                map(list, zip(*rows, strict=True)),
                strict=True,
            )
        )


def validate_scores(
    settings: ProblemSettings, file: ArchitectureTable, column: int, sample: int | None, minimized: Sequence[str] = ()
) -> Validation:
    """`settings.maximize` and `minimized` may name the user's own scores, and the accuracy's column."""
    names = tuple(dict.fromkeys([*(settings.objectives or _usual_scores(settings, file)), *YARDSTICKS]))
    title, maximized = file.table.header[column], settings.maximize
    if both := set(map(folded, maximized)) & set(map(folded, minimized)):
        raise InputError(f"{min(both)} is named in both --maximize and --minimize")
    of_scores = tuple(name for name in maximized if folded(name) != folded(title) or name in names)
    problem, genes = scoring_problem(settings.changed(objectives=names, maximize=of_scores), file)
    own = [name for name in problem.parts if problem.objective(name).about.kind in OWN_KINDS]
    if unknown := [name for name in minimized if name not in own and folded(name) != folded(title)]:
        raise InputError(f"--minimize: {unknown_name('column or function', unknown[0], [title, *own])}")
    declared = [name for name in own if problem.objective(name).declares_direction]
    if contrary := [name for name in declared if name in minimized and problem.objective(name).about.maximize]:
        raise InputError(f"{contrary[0]} is named in --minimize, but declares maximize = True")
    _say_undeclared([name for name in own if name not in (*problem.settings.maximize, *minimized, *declared)], names)
    sign = _accuracy_sign(title, maximized, minimized)
    accuracy = file.table.numbers(column, allow_missing=True) * sign
    if missing := int(np.isnan(accuracy).sum()):
        notice(f"{missing} rows have no accuracy, and are left out")
    genes, repeats = np.unique(genes[~np.isnan(accuracy)], axis=0, return_inverse=True)
    accuracy = np.bincount(repeats, accuracy[~np.isnan(accuracy)]) / np.bincount(repeats)
    rows = np.sort(np.random.default_rng(settings.seed).permutation(len(genes))[:sample])
    if len(rows) < FEWEST:
        raise InputError(f"a correlation needs {FEWEST} or more different architectures, and there are {len(rows)}")
    genes, accuracy = genes[rows], accuracy[rows]

    scores: dict[str, Values] = {}
    seconds: dict[str, float] = {}
    with settings.executor() as executor:
        evaluator = Evaluator(executor, lambda _: genes)

        def measure(objective: Objective) -> None:
            if objective.name in scores:
                return
            for part in objective.parts:
                measure(part)
            if not objective.job_size:
                # What is estimated once for each distinct block is cached, and is no cost of a network.
                evaluator.values(objective, genes)
            began = time.perf_counter()
            values, errors = evaluator([objective], genes)
            own = (time.perf_counter() - began) / len(genes)
            seconds[objective.name] = own + sum(seconds[part.name] for part in objective.parts)
            has_direction = objective.name in minimized or objective.declares_direction
            is_as_it_stands = objective.about.kind in ("exact", "measured", *OWN_KINDS) and not has_direction
            scores[objective.name] = values[:, 0] * (1 if is_as_it_stands else -objective.about.sign)
            for reason, count in Counter(filter(None, errors)).most_common(1):
                log.warning("%d networks are left out of every figure: %s", count, reason)

        for objective in problem.objectives:
            measure(objective)
    scored = np.isfinite([scores[name] for name in problem.names]).all(axis=0)
    if scored.sum() < FEWEST:
        raise InputError(f"only {scored.sum()} of the architectures have every score, and a correlation needs {FEWEST}")
    kept = {name: scores[name][scored] for name in problem.names}
    return Validation(problem.space, genes[scored], accuracy[scored], kept, seconds, sign)


def _usual_scores(settings: ProblemSettings, file: ArchitectureTable) -> tuple[str, ...]:
    qualities = find_space(settings.space or file.space_name).known_qualities
    return (*GRAPH_SCORES, "darts_score") if "darts_score" in qualities else GRAPH_SCORES


def _accuracy_sign(title: str, maximized: Sequence[str], minimized: Sequence[str]) -> int:
    """Without a flag, only a title that plainly says `error` or `loss` is turned round."""
    if folded(title) in map(folded, maximized):
        return 1
    if folded(title) in map(folded, minimized):
        return -1
    quoted = shlex.quote(title)
    if not says_error(title):
        return 1
    if says_accuracy(title):
        raise InputError(f"say which way the column {title!r} points: --maximize {quoted} or --minimize {quoted}")
    notice(f"{title} is taken as an error, of which less is better, and is negated; if not, add --maximize {quoted}")
    return -1


def _say_undeclared(undeclared: Sequence[str], scores: Sequence[str]) -> None:
    summed = {part.strip() for score in scores if score not in undeclared for part in score.split("+")}
    for name in undeclared:
        if name in scores and name not in YARDSTICKS:
            notice(f"more {name} is taken to be better; if less is, add --minimize {shlex.quote(name)}")
        if name in summed:
            notice(f"in a rank sum less {name} is taken to be better; if more is, add --maximize {shlex.quote(name)}")


def _top(values: Values) -> Values:
    """Each row's weight in the top tenth. Rows that tie at its edge share what is left."""
    count = max(1, round(TOP_SHARE * len(values)))
    edge = np.sort(values)[-count]
    return (values > edge) + (values == edge) * (count - (values > edge).sum()) / (values == edge).sum()


def _bands(macs: Values) -> list[NDArray[np.intp]]:
    """Rows of like MACs. Those of equal MACs are never parted. Too few bands would not hold size steady."""
    if (count := min(BANDS, len(macs) // BAND_SIZE)) < FEWEST_BANDS:
        return []
    edges = np.quantile(macs, np.linspace(0, 1, count, endpoint=False), method="lower")
    places = np.searchsorted(edges, macs, side="right")
    return [np.flatnonzero(places == place) for place in np.unique(places)]


def _mean_of_bands(label: str, bands: list[tuple[float, ...]]) -> dict[str, float]:
    """From each band's size and estimate. One in which the score never varies counts as no correlation."""
    if not bands:
        return {f"{label}{end}": np.nan for end in ("", "_low", "_high")}
    sizes, values, low, high = np.nan_to_num(bands).T
    weights = sizes / sizes.sum()
    mean, margin = weights @ values, np.linalg.norm(weights * (high - low)) / 2
    return {label: mean, f"{label}_low": mean - margin, f"{label}_high": mean + margin}


def _operation_counts(space: Space, genes: Genes) -> tuple[list[str], Values]:
    """[architectures, operations], counting each gene's choice once however often its cell repeats."""
    counts: list[Counter[str]] = []
    for row in genes:
        layout = space.layout(row)
        chosen = {
            step.gene: block.op.name for step, block in zip(layout.steps, layout.resolve(row), strict=True) if block
        }
        counts.append(Counter(name for gene, name in chosen.items() if gene is not None))
    names = sorted(set().union(*counts))
    return names, np.array([[count[name] for name in names] for count in counts], dtype=float)
