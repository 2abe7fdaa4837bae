"""Fit the top-1 predictor to measured subnets."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import kendalltau
from sklearn.linear_model import RidgeCV

from archfront.common.errors import InputError
from archfront.common.folds import left_out_predictions
from archfront.common.messages import log
from archfront.objectives.objective import Values
from archfront.objectives.predictor import TERMS, Check, Predictor, predictor_terms
from archfront.spaces.layout import Genes
from archfront.spaces.ofa import RESOLUTION, WIDTH, Ofa
from archfront.tables.architectures import ArchitectureTable

FEWEST = 20
# A term is penalised less the more it is stretched. The smooth trends are to carry what they can.
STRETCH = np.array([1 if term.startswith("layer") or "stage" in term else 20 for term in TERMS[1:]])


def measurements(tables: Sequence[ArchitectureTable], column: str | None) -> tuple[Genes, Values]:
    """The subnets of several tables, with their top-1."""
    genes = np.concatenate([table.genes(Ofa(small_images=True)) for table in tables])
    columns = [(each.table, each.accuracy_column(column)) for each in tables]
    for title in dict.fromkeys(table.header[index] for table, index in columns):
        if "err" in title.lower():
            raise InputError(f"the column {title!r} is an error; give the accuracy, which is 100 minus it")
        log.info("Accuracy is the column %r.", title)
    return genes, np.concatenate([table.numbers(index) for table, index in columns])


def fit_predictor(genes: Genes, top1: Values, credit: str) -> Predictor:
    """Repeated measurements are averaged first, so that no architecture is both fitted and left out."""
    genes, repeats = np.unique(genes, axis=0, return_inverse=True)
    top1 = np.bincount(repeats, top1) / np.bincount(repeats)
    if len(genes) < FEWEST:
        raise InputError(f"a fit needs {FEWEST} or more different architectures, and there are {len(genes)}")
    if np.ptp(genes[:, WIDTH]):
        raise InputError("the architectures are of two widths; fit a predictor for each")
    if not 1 < top1.max() <= 100 or top1.min() < 0:
        raise InputError(f"top-1 must be in percent, and runs from {top1.min():g} to {top1.max():g}")
    terms, resolutions = predictor_terms(genes), genes[:, RESOLUTION]

    left_out = left_out_predictions(
        lambda fitted, out: terms[out] @ _coefficients(terms[fitted], top1[fitted], resolutions[fitted]),
        np.random.default_rng(0).permutation(len(genes)),
    )
    return Predictor(
        credit=credit,
        width=genes[0, WIDTH] / 10,
        resolutions=(resolutions.min(), resolutions.max()),
        checks=[
            _check(size, left_out[resolutions == size], top1[resolutions == size]) for size in np.unique(resolutions)
        ],
        coefficients=dict(zip(TERMS, _coefficients(terms, top1, resolutions).round(6).tolist(), strict=True)),
    )


def _coefficients(terms: Values, top1: Values, resolutions: Genes) -> Values:
    """Ridge regression, twice: tables differ in noise, so the second weighs each resolution by its own."""
    stretched, ridge = terms[:, 1:] * STRETCH, RidgeCV(np.logspace(-3, 3, 13))
    squares = (ridge.fit(stretched, top1).predict(stretched) - top1) ** 2 + 1e-9
    groups = np.unique(resolutions, return_inverse=True)[1]
    # Ten rows' worth of the overall noise steadies a resolution that has few rows.
    noise = (np.bincount(groups, squares) + 10 * squares.mean()) / (np.bincount(groups) + 10)
    ridge.fit(stretched, top1, sample_weight=squares.mean() / noise[groups])
    return np.array([ridge.intercept_, *ridge.coef_ * STRETCH])


def _check(resolution: int, predicted: Values, measured: Values) -> Check:
    kendall = round(kendalltau(predicted, measured).statistic, 3) if np.ptp(measured) else None
    error = np.abs(predicted - measured).mean().round(3)
    return Check(resolution=resolution, networks=len(measured), kendall=kendall, mean_error=error)
