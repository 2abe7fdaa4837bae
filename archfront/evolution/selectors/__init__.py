"""Selectors: a matrix of objectives in, the rows to keep out."""
