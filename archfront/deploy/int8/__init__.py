"""Quantise a float graph to int8 weights and activations, for any runtime. `calibration` is the entry point."""
