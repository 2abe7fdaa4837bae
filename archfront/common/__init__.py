"""Utilities that every other package uses: errors, files, the cache and messages."""
