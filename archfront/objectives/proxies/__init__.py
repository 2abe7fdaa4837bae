"""Training-free scores of a torch module with random weights."""
