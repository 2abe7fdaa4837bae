"""BoTorch's qLogNEHVI, configured as in its tutorials on multi-objective and on discrete optimisation."""

import warnings

import numpy as np
import torch
from botorch.acquisition.multi_objective.logei import qLogNoisyExpectedHypervolumeImprovement
from botorch.acquisition.multi_objective.utils import get_default_partitioning_alpha
from botorch.fit import fit_gpytorch_mll
from botorch.models import SingleTaskGP
from botorch.optim import optimize_acqf, optimize_acqf_discrete
from botorch.sampling import SobolQMCNormalSampler
from gpytorch.mlls import ExactMarginalLogLikelihood

from archfront.evolution.external.archive import EvaluationArchive
from archfront.evolution.hypervolume import REFERENCE
from archfront.evolution.pareto import non_dominated

INITIAL_POINTS, SAMPLES, CANDIDATES, REFIT_EVERY = 10, 64, 256, 10


def run(archive: EvaluationArchive) -> None:
    """Spend the budget one point at a time. BoTorch is given the true reference point, which archfront is not."""
    variation, rng, state = archive.variation, archive.rng, None
    torch.manual_seed(archive.seed)
    while len(archive.rows) < INITIAL_POINTS:
        archive.lookup(variation.encode(variation.sample(1, rng)))
    with warnings.catch_warnings(action="ignore"):
        while not archive.is_exhausted:
            genes = np.concatenate([batch.genes for batch in archive.batches])
            costs = archive.costs[: len(genes)]
            inputs = torch.tensor(variation.features(genes))
            model = SingleTaskGP(inputs, -torch.tensor(costs))
            if state:
                model.load_state_dict(state, strict=False, keep_transforms=False)
            if len(genes) % REFIT_EVERY == 0:
                fit_gpytorch_mll(ExactMarginalLogLikelihood(model.likelihood, model))
                state = {name: value for name, value in model.state_dict().items() if "outcome" not in name}
            acquisition = qLogNoisyExpectedHypervolumeImprovement(
                model.eval(),
                [-REFERENCE] * archive.objectives,
                inputs,
                SobolQMCNormalSampler(torch.Size([SAMPLES])),
                prune_baseline=True,
                alpha=get_default_partitioning_alpha(archive.objectives),
            )
            archive.lookup(_best(acquisition, archive, genes[non_dominated(costs)]))


def _best(acquisition, archive: EvaluationArchive, front):
    variation, rng = archive.variation, archive.rng
    if not variation.is_categorical:
        low, high = variation.bounds
        unit = torch.tensor(np.array([np.zeros_like(low), np.ones_like(low)]), dtype=float)
        point, _ = optimize_acqf(acquisition, unit, 1, 4, CANDIDATES, options={"maxiter": 50})
        return low + point.numpy() * (high - low)
    # Two rounds of a local search: around the front and at random, and then around the best of those.
    pool = np.concatenate([variation.offspring(front, CANDIDATES, rng, 2), variation.sample(CANDIDATES // 2, rng)])
    for _ in range(2):
        pool = np.array(list({row.tobytes(): row for row in pool if row.tobytes() not in archive.rows}.values()))
        choices = torch.tensor(variation.features(pool))
        point, _ = optimize_acqf_discrete(acquisition, 1, choices, max_batch_size=64)
        best = pool[(choices == point).all(dim=1).numpy()][:1]
        pool = np.concatenate([best, variation.offspring(best, CANDIDATES // 2, rng, 2)])
    return variation.encode(best)
