"""Zero-cost proxies: training-free scores of a torch module with random weights."""
