"""Whole algorithms of other libraries, run on our problems and counted as our searches are."""
