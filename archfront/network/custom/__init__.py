"""Custom layers, which wrap a user's torch module: building them, and tracing what they cost."""
