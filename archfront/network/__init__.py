"""What a network is made of: layers, the `Layout` that wires them, and the torch module built from it."""
