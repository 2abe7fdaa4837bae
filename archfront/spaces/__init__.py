"""What an architecture is: its genes, its text, its blocks and its torch module."""
