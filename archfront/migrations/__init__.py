"""Everything that knows an older file format. A migration runs when its file is opened."""
