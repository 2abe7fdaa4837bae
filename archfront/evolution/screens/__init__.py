"""Screens, which say which proposals are worth evaluating."""
