"""From a float graph to one of int8 weights and activations, for any runtime."""
