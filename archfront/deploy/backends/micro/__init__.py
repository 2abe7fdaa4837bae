"""LiteRT for Microcontrollers."""
