"""The backends that write, run and time network files.

To add one, subclass `Backend` and list it in `catalogue`.
"""
