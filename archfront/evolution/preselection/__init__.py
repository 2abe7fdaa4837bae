"""Surrogate-assisted pre-selection: models choose which candidates are evaluated. `--screen` picks the method.

- Pre-selectors, which plug into the loop: `gain` models every objective, and `predictor` only the expensive ones.
- Their acquisition function: `expected_gain`.
- Their models: `gaussian_processes`, which give uncertainty, and `regressors`, which give point predictions.
"""
