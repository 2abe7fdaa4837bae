"""A run as it is stored: one SQLite file, its records and their versions."""
