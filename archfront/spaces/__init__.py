"""The `Space` interface and the built-in search spaces."""
