"""What every other package needs: errors, files, the cache and messages."""
