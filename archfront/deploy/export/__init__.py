"""Write a network to an export folder: the files of each format, their checks, and the card."""
