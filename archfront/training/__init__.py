"""Data sets, and the training and evaluation of real networks."""
