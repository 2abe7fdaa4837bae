"""Multi-objective architecture search for mobile ImageNet networks."""
