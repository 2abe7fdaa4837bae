"""Surrogate-assisted pre-selection: models choose which candidates are evaluated. `--screen` picks the method.

- Pre-selectors, which plug into the loop: `by_hypervolume` models every objective, and `by_predictor` only the
  expensive ones.
- Their acquisition function: `ehvi`, the expected hypervolume improvement.
- Their models: `gaussian_processes`, which give uncertainty, and `regressors`, which give point predictions.
"""
