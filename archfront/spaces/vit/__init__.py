"""Vision transformers, made of torch modules as a space of your own would be."""
