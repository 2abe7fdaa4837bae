"""Studies for researchers: selectors compared, scores validated, and graphs drawn."""
