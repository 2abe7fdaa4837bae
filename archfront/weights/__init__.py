"""Sources of weights for a space's networks: training from scratch, OFA's supernet, and timm's models."""
