"""Users' tables: one reader and one writer for every command."""
