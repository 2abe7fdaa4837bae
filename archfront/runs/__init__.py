"""Drive a search: plan it, evolve it, finish it and resume it."""
