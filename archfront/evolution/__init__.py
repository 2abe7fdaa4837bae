"""The evolutionary search, which knows nothing of networks and minimises every objective.

`loop` holds the generational loop. Into it plug a `Variation` (sampling, crossover and mutation), a selector
(environmental selection) and, optionally, a pre-selector that uses a model to choose which offspring to evaluate.
"""
