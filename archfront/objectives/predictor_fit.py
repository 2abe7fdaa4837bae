"""Fit the top-1 predictor to measured subnets."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import kendalltau
from sklearn.linear_model import RidgeCV

from archfront.common.cross_validation import out_of_fold_predictions
from archfront.common.errors import InputError
from archfront.common.messages import log
from archfront.network.layout import Genes
from archfront.objectives.objective import Values
from archfront.objectives.predictor import TERMS, HeldOutScore, Predictor, predictor_terms
from archfront.spaces.ofa import RESOLUTION, WIDTH, Ofa
from archfront.tables.architectures import ArchitectureTable
from archfront.tables.directions import is_error_name
from archfront.tables.table import Table

MIN_ARCHITECTURES = 20
MIN_KENDALL_WITH_MACS = -0.5
# Scaling a term up weakens its ridge penalty, so that the smooth trends explain as much as they can.
TERM_SCALES = np.array([1 if term.startswith("layer") or "stage" in term else 20 for term in TERMS[1:]])


def measurements(tables: Sequence[ArchitectureTable], column: str | None) -> tuple[Genes, Values]:
    """Return the subnets of several tables and their top-1, without failed runs, which are recorded as 0."""
    genes = np.concatenate([table.genes(Ofa(small_images=True)) for table in tables])
    columns = [(each.table, each.accuracy_column(column)) for each in tables]
    for title in dict.fromkeys(table.header[index] for table, index in columns):
        if is_error_name(title):
            raise InputError(
                f"the column {title!r} is an error or a loss; give the accuracy in percent, under a name that says so"
            )
        log.info("Accuracy is the column %r.", title)
    top1 = np.concatenate([_percentages(table, index) for table, index in columns])
    return genes[top1 > 0], top1[top1 > 0]


def _percentages(table: Table, column: int) -> Values:
    values = table.numbers(column)
    if (out_of_range := (values < 0) | (values > 100)).any():
        raise table.error(int(out_of_range.argmax()), column, "is not a top-1 in percent")
    if (fractions := (values > 0) & (values <= 1)).any():
        problem = "is a fraction, or a run that failed; top-1 must be in percent, so convert it or remove the row"
        raise table.error(int(fractions.argmax()), column, problem)
    if len(failed := np.flatnonzero(values == 0)):
        log.warning(
            "%s: rows of 0 are taken as failed runs, and left out (%d)", table.location(failed[0], column), len(failed)
        )
    return values


def fit_predictor(genes: Genes, top1: Values, credit: str) -> Predictor:
    """Fit and cross-validate a predictor. `credit` says where the measurements came from.

    Repeated measurements are averaged first, so that no architecture is in both a training and a held-out fold.
    """
    genes, repeats = np.unique(genes, axis=0, return_inverse=True)
    top1 = np.bincount(repeats, top1) / np.bincount(repeats)
    if len(genes) < MIN_ARCHITECTURES:
        raise InputError(f"a fit needs {MIN_ARCHITECTURES} or more different architectures, and there are {len(genes)}")
    if np.ptp(genes[:, WIDTH]):
        raise InputError("the architectures are of two widths; fit a predictor for each")
    terms, resolutions = predictor_terms(genes), genes[:, RESOLUTION]
    macs = terms[:, TERMS.index("log_macs")] + 2 * terms[:, TERMS.index("log_resolution")]
    trend = kendalltau(macs, top1).statistic
    if trend < MIN_KENDALL_WITH_MACS:
        raise InputError(
            f"the values fall as the networks grow (Kendall τ {trend:.2f} with MACs), as an error or a loss does; "
            "name the accuracy with --column"
        )

    left_out = out_of_fold_predictions(
        lambda fitted, out: terms[out] @ _coefficients(terms[fitted], top1[fitted], resolutions[fitted]),
        np.random.default_rng(0).permutation(len(genes)),
    )
    return Predictor(
        credit=credit,
        width=genes[0, WIDTH] / 10,
        resolutions=(resolutions.min(), resolutions.max()),
        checks=[
            _held_out_score(size, left_out[resolutions == size], top1[resolutions == size])
            for size in np.unique(resolutions)
        ],
        coefficients=dict(zip(TERMS, _coefficients(terms, top1, resolutions).round(6).tolist(), strict=True)),
    )


def _coefficients(terms: Values, top1: Values, resolutions: Genes) -> Values:
    """Fit ridge regression twice, the second time weighting each resolution by the inverse of its residual variance."""
    scaled, ridge = terms[:, 1:] * TERM_SCALES, RidgeCV(np.logspace(-3, 3, 13))
    squares = (ridge.fit(scaled, top1).predict(scaled) - top1) ** 2 + 1e-9
    groups = np.unique(resolutions, return_inverse=True)[1]
    # A prior of ten rows at the overall noise stabilises a resolution that has few rows.
    noise = (np.bincount(groups, squares) + 10 * squares.mean()) / (np.bincount(groups) + 10)
    ridge.fit(scaled, top1, sample_weight=squares.mean() / noise[groups])
    return np.array([ridge.intercept_, *ridge.coef_ * TERM_SCALES])


def _held_out_score(resolution: int, predicted: Values, measured: Values) -> HeldOutScore:
    kendall = round(kendalltau(predicted, measured).statistic, 3) if np.ptp(measured) else None
    error = np.abs(predicted - measured).mean().round(3)
    return HeldOutScore(resolution=resolution, networks=len(measured), kendall=kendall, mean_error=error)
