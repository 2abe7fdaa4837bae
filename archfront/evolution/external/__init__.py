"""Algorithms from pymoo and Optuna, run on our problems under the same budget rules as our searches."""
