"""A run's tables, summary, cards and page, all made from its store alone."""
