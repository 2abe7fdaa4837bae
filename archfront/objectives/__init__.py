"""One number for each architecture: graph scores, costs, latency, accuracy and proxies."""
