"""A run: its settings, its store, its search, its winners and its files."""
