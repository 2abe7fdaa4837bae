"""The built-in search spaces: genes, and the texts of architectures."""
